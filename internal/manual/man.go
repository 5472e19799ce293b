package manual

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// A Page is one man page of section 1.
type Page struct{ File, Roff string }

// Pages returns a man page for each command of the tree.
func Pages(root *cobra.Command, date time.Time) []Page {
	var pages []Page
	for _, cmd := range commands(root) {
		pages = append(pages, Page{pageName(cmd) + ".1", roff(cmd, date)})
	}
	return pages
}

func roff(cmd *cobra.Command, date time.Time) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH %s 1 %s \"%s %s\"\n.nh\n.ad l\n", strings.ToUpper(pageName(cmd)), date.Format(time.DateOnly), cmd.Root().Name(), cmd.Root().Version)
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n", pageName(cmd), roffText(cmd.Short))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n\\fB%s\\fR%s\n", cmd.CommandPath(), roffText(strings.TrimPrefix(synopsis(cmd), cmd.CommandPath())))
	page.WriteString(".SH DESCRIPTION\n")
	for i, p := range description(cmd) {
		if i > 0 {
			page.WriteString(".PP\n")
		}
		if p.verbatim {
			page.WriteString(unfilled(p.text))
		} else {
			page.WriteString(roffText(p.text) + "\n")
		}
	}
	for i, child := range children(cmd) {
		if i == 0 {
			page.WriteString(".SH COMMANDS\n")
		}
		fmt.Fprintf(&page, ".TP\n.BR %s (1)\n%s\n", roffText(pageName(child)), roffText(child.Short))
	}
	for i, o := range options(cmd) {
		if i == 0 {
			page.WriteString(".SH OPTIONS\n")
		}
		fmt.Fprintf(&page, ".TP\n\\fB%s\\fR", roffText(o.names))
		if o.value != "" {
			fmt.Fprintf(&page, " \\fI%s\\fR", roffText(o.value))
		}
		page.WriteString("\n" + roffText(o.meaning) + "\n")
	}
	if cmd.Example != "" {
		page.WriteString(".SH EXAMPLES\n" + unfilled(examples(cmd)))
	}
	if cmd.HasParent() {
		fmt.Fprintf(&page, ".SH SEE ALSO\n.BR %s (1)\n", roffText(pageName(cmd.Parent())))
	}
	return page.String()
}

func unfilled(text string) string { return ".nf\n" + roffText(text) + "\n.fi\n" }

// roffText keeps a line from being read as a request, and keeps what is copied from a page fit for a shell.
func roffText(text string) string {
	escaped := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace("\n" + text)
	return escaped[1:]
}
