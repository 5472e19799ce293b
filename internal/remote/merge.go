package remote

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"fairway/internal/report"
	"fairway/internal/source"
)

// Answer is the JSON that doctor prints when another fairway has started it.
type Answer struct {
	report.Report
	Outlines []Outline `json:"outlines"`
	// Drawn and Gathered are the report's Pictures and Time, which its own JSON leaves out.
	Drawn    []report.Picture `json:"pictures"`
	Gathered time.Time        `json:"gathered"`
}

// maxEntries bounds the entries of all of an answer's lists. Decoded, an empty one takes a hundred
// times the bytes of its text.
const maxEntries = 500_000

// entries counts the elements of the arrays in JSON.
func entries(text []byte) int {
	var open []byte
	n, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if open = append(open, c); c == '[' && !bytes.HasPrefix(text[i:], []byte("[]")) {
				n++
			}
		case len(open) == 0:
		case c == ']' || c == '}':
			open = open[:len(open)-1]
		case c == ',' && open[len(open)-1] == '[':
			n++
		}
	}
	return n
}

// ParseAnswer reads a host's output.
func ParseAnswer(text []byte) (*Answer, error) {
	if entries(text) > maxEntries {
		return nil, fmt.Errorf("its report lists more than %d findings, lines and other entries", maxEntries)
	}
	var a Answer
	if err := json.Unmarshal(text, &a); err != nil {
		return nil, errors.New("its answer is not a report")
	}
	if a.Schema != report.Schema {
		return nil, fmt.Errorf("its report has schema %d, and this fairway reads schema %d", a.Schema, report.Schema)
	}
	return &a, nil
}

// Visit is what came of asking one host. Answer may be nil if Problem is set.
type Visit struct {
	Host   Host
	Answer *Answer
	// Problem says why the host could not be diagnosed.
	Problem string
}

// Merge makes one report of the visits, in which every site and file carries its host.
func Merge(visits []Visit) *report.Report {
	r := &report.Report{
		Schema: report.Schema, Findings: []report.Finding{}, NotChecked: []report.NotChecked{}, Silenced: []report.Silenced{},
		APIBackends: []report.APIBackend{}, Inputs: []report.Input{}, Notes: []source.Cite{},
	}
	var read []Visit
	for _, v := range visits {
		if v.Problem != "" {
			r.Inputs = append(r.Inputs, report.Input{Name: string(v.Host), ReadAs: []string{}, Problem: v.Problem})
		} else {
			read = append(read, v)
		}
		if v.Answer != nil {
			v.Host.addPictures(r, v.Answer)
			v.Host.add(r, &v.Answer.Report)
		}
	}
	if len(visits) > 1 {
		disagreements(r, read)
	}
	r.SortFindings()
	return r
}

// addPictures must come before add, while the host's findings are yet to be appended.
func (h Host) addPictures(all *report.Report, own *Answer) {
	pictures := slices.Clone(own.Drawn)
	for i := range pictures {
		pictures[i].Site = h.site(pictures[i].Site)
	}
	all.AddPictures(pictures, len(own.Findings), own.Gathered)
}

func (h Host) site(name string) string { return cmp.Or(h.Place(name), string(h)) }

func (h Host) cites(cites []source.Cite) []source.Cite {
	placed := make([]source.Cite, len(cites))
	for i, c := range cites {
		c.File = h.Place(c.File)
		placed[i] = c
	}
	return placed
}

func (h Host) add(all, own *report.Report) {
	all.Findings = slices.Grow(all.Findings, len(own.Findings))
	for _, f := range own.Findings {
		all.Findings = append(all.Findings, h.finding(f))
	}
	all.Omitted = append(all.Omitted, own.Omitted...)
	all.AddNotChecked(own.NotChecked)
	for _, s := range own.Silenced {
		s.By.File = h.Place(s.By.File)
		all.Silenced = append(all.Silenced, s)
	}
	for _, b := range own.APIBackends {
		b.Site = h.site(b.Site)
		all.APIBackends = append(all.APIBackends, b)
	}
	for _, in := range own.Inputs {
		in.Name = h.Place(in.Name)
		all.Inputs = append(all.Inputs, in)
	}
	all.Notes = append(all.Notes, h.cites(own.Notes)...)
}

// finding leaves the diff as it is, so that it still applies on the host.
func (h Host) finding(f report.Finding) report.Finding {
	f.Site, f.At.File, f.Evidence = h.site(f.Site), h.Place(f.At.File), h.cites(f.Evidence)
	f.Symptoms, f.Fix.Commands = slices.Clone(f.Symptoms), slices.Clone(f.Fix.Commands)
	for i, s := range f.Symptoms {
		f.Symptoms[i].Evidence = h.cites(s.Evidence)
	}
	there := false
	for i, command := range f.Fix.Commands {
		f.Fix.Commands[i] = h.aimCommand(command)
		there = there || f.Fix.Commands[i] == command
	}
	if there {
		f.Fix = f.Fix.On(string(h))
	}
	return f
}
