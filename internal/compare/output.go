package compare

import (
	"encoding/json"
	"io"
	"strings"

	"fairway/internal/phrase"
	"fairway/internal/redact"
	"fairway/internal/report"
)

// describe says what a side turned out to be, such as "haproxy, pid 812, containerd container eb815e31f6e9".
func (s Side) describe() string {
	const shortID = 12
	var parts []string
	if p := s.process(); p.Name != "" {
		parts = append(parts, p.Name)
	}
	if c := s.Container; c != nil {
		parts = append(parts, strings.Join(strings.Fields(c.Runtime+" container "+c.Name+" "+c.ID[:min(len(c.ID), shortID)]), " "))
	}
	if c := s.container(); c.Pod != "" {
		parts = append(parts, "pod "+c.Pod)
	}
	return strings.Join(parts, ", ")
}

func (v Value) String() string {
	if v.Inherited && !strings.HasPrefix(v.Text, inherited) {
		return v.Text + " (inherited)"
	}
	return v.Text
}

// WriteText prints the comparison for a person.
func (c *Comparison) WriteText(w io.Writer, style report.Style) error {
	page := &report.Page{Style: style}
	for i, s := range []Side{c.A, c.B} {
		page.Add(report.Bold, "AB"[i:i+1]+"  "+s.Name)
		if what := s.describe(); what != "" {
			page.Add(report.Plain, " ("+what+")")
		}
		page.End()
	}
	for _, d := range c.Differences {
		color := report.Plain
		if d.Likelihood == Likely {
			color = report.Yellow
		}
		page.End()
		page.Add(color, string(d.Likelihood)+strings.Repeat(" ", len(Possible)+2-len(d.Likelihood))).Add(report.Bold, d.Name).End()
		for i, v := range []Value{d.A, d.B} {
			text := v.String()
			if !v.At.IsZero() {
				text += "  [" + v.At.Place() + "]"
			}
			page.Line(report.Plain, "  "+"AB"[i:i+1]+"  "+redact.Line(text))
		}
		if d.Why != "" {
			page.Prose("  ", report.Plain, d.Why)
		}
	}
	for _, note := range c.Notes {
		page.End()
		page.Prose("", report.Yellow, note)
	}
	page.End()
	page.Line(report.Bold, phrase.Count(len(c.Differences), "difference")+".")
	list := func(heading string, names []string) {
		if len(names) > 0 {
			page.Hanging("", "  ", report.Plain, heading+strings.Join(names, ", ")+".")
		}
	}
	list("The same: ", c.Same)
	for _, side := range []string{"A", "B"} {
		var names []string
		for _, u := range c.Unknown {
			if u.Side == side {
				names = append(names, u.Name)
			}
		}
		list("Not in the evidence of "+side+", so not compared: ", names)
	}
	_, err := io.WriteString(w, page.String())
	return err
}

type jsonSide struct {
	Name string `json:"name"`
	Is   string `json:"is,omitempty"`
}

type jsonValue struct {
	Value     string `json:"value"`
	Inherited bool   `json:"inherited,omitempty"`
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
}

type jsonDifference struct {
	Area       string     `json:"area"`
	Name       string     `json:"name"`
	Likelihood Likelihood `json:"likelihood"`
	A          jsonValue  `json:"a"`
	B          jsonValue  `json:"b"`
	Why        string     `json:"why,omitempty"`
}

type jsonUnknown struct {
	Name string `json:"name"`
	Side string `json:"missing_from"`
}

// WriteJSON prints the comparison for a script.
func (c *Comparison) WriteJSON(w io.Writer) error {
	out := struct {
		Schema      int              `json:"schema"`
		A           jsonSide         `json:"a"`
		B           jsonSide         `json:"b"`
		Differences []jsonDifference `json:"differences"`
		Same        []string         `json:"same"`
		NotCompared []jsonUnknown    `json:"not_compared"`
		Notes       []string         `json:"notes"`
	}{
		1, jsonSide{c.A.Name, c.A.describe()}, jsonSide{c.B.Name, c.B.describe()},
		[]jsonDifference{}, append([]string{}, c.Same...), []jsonUnknown{}, append([]string{}, c.Notes...),
	}
	convert := func(v Value) jsonValue { return jsonValue{redact.Line(v.Text), v.Inherited, v.At.File, v.At.Line} }
	for _, d := range c.Differences {
		out.Differences = append(out.Differences, jsonDifference{d.Area, d.Name, d.Likelihood, convert(d.A), convert(d.B), d.Why})
	}
	for _, u := range c.Unknown {
		out.NotCompared = append(out.NotCompared, jsonUnknown{u.Name, strings.ToLower(u.Side)})
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(out)
}
