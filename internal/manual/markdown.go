package manual

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Markdown is the reference of the whole tree, to go below a title.
func Markdown(root *cobra.Command) string {
	var page strings.Builder
	page.WriteString("| Command | Does |\n|---|---|\n")
	for _, cmd := range children(root) {
		fmt.Fprintf(&page, "| [%s](#%s) | %s |\n", cmd.Name(), pageName(cmd), markdownText(cmd.Short))
	}
	for _, cmd := range commands(root) {
		level := max(2, strings.Count(cmd.CommandPath(), " ")+1)
		fmt.Fprintf(&page, "\n%s %s\n%s", strings.Repeat("#", level), cmd.CommandPath(), fenced(synopsis(cmd)))
		for _, p := range description(cmd) {
			if p.verbatim {
				page.WriteString(fenced(p.text))
			} else {
				page.WriteString("\n" + markdownText(p.text) + "\n")
			}
		}
		for i, o := range options(cmd) {
			if i == 0 {
				page.WriteString("\n| Flag | Means |\n|---|---|\n")
			}
			typed := strings.ReplaceAll(strings.TrimSpace(o.names+" "+o.value), "|", `\|`)
			fmt.Fprintf(&page, "| `%s` | %s |\n", typed, markdownText(o.meaning))
		}
		if cmd.Example != "" {
			page.WriteString(fenced(examples(cmd)))
		}
	}
	return page.String()
}

func fenced(text string) string { return "\n```text\n" + text + "\n```\n" }

func markdownText(text string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`, "|", `\|`, "~", `\~`, "$", `\$`, "\n- ", "\n\\- ", "\n#", "\n\\#").Replace(text)
}
