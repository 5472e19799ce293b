package network

import (
	"fmt"
	"html"
	"io"
	"slices"
	"strings"

	"fairway/internal/phrase"
	"fairway/internal/policy"
	"fairway/internal/policy/matrix"
	"fairway/internal/report"
)

// Diff is what a change does, ready to print.
type Diff struct {
	Schema   int          `json:"schema"`
	Broken   []Connection `json:"broken"`
	Opened   []Connection `json:"opened"`
	MayBreak []Connection `json:"may_break"`
	MayOpen  []Connection `json:"may_open"`
	// BrokenIPv6 is what else breaks among dual-stack pods, when the rest is about IPv4.
	BrokenIPv6 []Connection `json:"broken_ipv6,omitempty"`
	Notes      []string     `json:"notes"`
	// Incomplete says that it may break more than is listed, for the reasons in Notes.
	Incomplete bool `json:"incomplete"`
}

// NewDiff prepares a difference. Its notes are about the cluster after the change.
func NewDiff(before, after *policy.Cluster, d matrix.Difference) *Diff {
	inDoubt := policy.ChangedInDoubt(before, after)
	out := &Diff{
		Schema: report.Schema, Broken: connections(d.Broken), Opened: connections(d.Opened),
		MayBreak: connections(d.MayBreak), MayOpen: connections(d.MayOpen), Incomplete: len(inDoubt)+len(before.Hidden) > 0,
	}
	out.Notes = Caveats(after, len(d.MayBreak)+len(d.MayOpen) > 0)
	for _, h := range before.Hidden {
		if note := hiddenNote(h); !slices.Contains(out.Notes, note) {
			out.Notes = append(out.Notes, note)
		}
	}
	for _, p := range inDoubt[:min(len(inDoubt), maxCaveats)] {
		out.Notes = append(out.Notes, p.At.Cite().Place()+": "+p.Title()+" changes, and not all of it is modelled.")
	}
	if len(d.Added) > 0 {
		out.Notes = append(out.Notes, "New, and so not compared: "+phrase.List(d.Added)+".")
	}
	if len(d.Removed) > 0 {
		out.Notes = append(out.Notes, "Gone, and so not compared: "+phrase.List(d.Removed)+".")
	}
	return out
}

// AddIPv6 adds what the same change does to the other family, where it is worse.
func (d *Diff) AddIPv6(other matrix.Difference) {
	d.BrokenIPv6 = slices.DeleteFunc(connections(other.Broken), func(c Connection) bool {
		return slices.ContainsFunc(d.Broken, func(o Connection) bool {
			return slices.Equal(o.To, c.To) && slices.Equal(o.From, c.From) && slices.Equal(o.Ports, c.Ports)
		})
	})
	if len(other.MayBreak) > 0 && len(d.MayBreak) == 0 {
		d.Incomplete, d.Notes = true, append(d.Notes, "Over IPv6 it may break more: ask again with --ipv6.")
	}
}

// WriteJSON writes the difference as JSON.
func (d *Diff) WriteJSON(w io.Writer) error { return newEncoder(w).Encode(d) }

type diffPart struct {
	heading     string
	color       report.Color
	connections []Connection
}

func (d *Diff) parts() []diffPart {
	return []diffPart{
		{"Breaks", report.Red, d.Broken}, {"Breaks, over IPv6", report.Red, d.BrokenIPv6},
		{"May break", report.Yellow, d.MayBreak}, {"Opens", report.Green, d.Opened}, {"May open", report.Yellow, d.MayOpen},
	}
}

func (d *Diff) summary() string {
	var counts []string
	for _, part := range d.parts() {
		pairs := 0
		for _, c := range part.connections {
			pairs += len(c.From) * len(c.To)
		}
		if pairs > 0 {
			verb, family, _ := strings.Cut(part.heading, ",")
			counts = append(counts, strings.ToLower(verb)+" "+phrase.Count(pairs, "connection")+family)
		}
	}
	if len(counts) == 0 && d.Incomplete {
		return "What the change breaks and opens is not known."
	}
	if len(counts) == 0 {
		return "The change breaks and opens no connection."
	}
	return "The change " + phrase.List(counts) + "."
}

// WriteText writes the difference for a terminal.
func (d *Diff) WriteText(w io.Writer, style report.Style) error {
	p := &report.Page{Style: style}
	for _, part := range d.parts() {
		writeConnections(p, part.heading+":", part.color, part.connections)
	}
	writeNotes(p, d.Notes)
	p.Line(report.Bold, d.summary())
	_, err := io.WriteString(w, p.String())
	return err
}

// maxRows keeps a comment within what a pull request takes.
const maxRows = 100

// WriteMarkdown writes the difference for a pull request.
func (d *Diff) WriteMarkdown(w io.Writer) error {
	text := strings.NewReplacer("|", "&#124;", "`", "&#96;", "*", "&#42;", "_", "&#95;", "[", "&#91;", `\`, "&#92;", "@", "&#64;", "~", "&#126;")
	safe := func(s string) string { return text.Replace(html.EscapeString(report.Printable(s))) }
	var out strings.Builder
	out.WriteString("**" + d.summary() + "**\n")
	for _, part := range slices.DeleteFunc(d.parts(), func(p diffPart) bool { return len(p.connections) == 0 }) {
		out.WriteString("\n### " + part.heading + "\n\n| From | To | Ports |\n|---|---|---|\n")
		for _, c := range part.connections[:min(len(part.connections), maxRows)] {
			fmt.Fprintf(&out, "| %s | %s | %s |\n", safe(members(c.From, false)), safe(members(c.To, false)), ports(c))
		}
		if more := len(part.connections) - maxRows; more > 0 {
			fmt.Fprintf(&out, "\nAnd %s; `--format json` has them all.\n", phrase.Count(more, "more row"))
		}
	}
	for _, note := range d.Notes {
		out.WriteString("\n> " + safe(note) + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// WriteOpened lists what a proposed policy opens, beside its notes.
func WriteOpened(w io.Writer, style report.Style, opened, mayOpen []matrix.Connection, notes []string) error {
	p := &report.Page{Style: style}
	p.Verbose = true
	writeConnections(p, "All that this opens:", report.Bold, connections(opened))
	writeConnections(p, "It may also open:", report.Yellow, connections(mayOpen))
	writeNotes(p, notes)
	p.Line(report.Plain, "With it applied, the connection is allowed and no other breaks.")
	_, err := io.WriteString(w, p.String())
	return err
}
