package check

import (
	"fmt"
	"slices"
	"strings"

	"fairway/internal/haproxy/syntax"
	"fairway/internal/model"
	"fairway/internal/source"
)

// SilenceCheck is the id under which the runner reports a silence that does nothing.
const SilenceCheck = "silence-unused"

const silenceMark = "fairway:ignore"

// Silence hides the findings of one check, for a stated reason.
type Silence struct {
	Check, Reason string
	// At is where it is written.
	At source.Span
	// subject limits a silence from a file to a proxy's name. lines limits one from a comment.
	subject string
	lines   source.Span
	used    bool
}

// Silenced is a finding that a silence hid.
type Silenced struct {
	Finding Finding
	By      *Silence
}

// ParseSilences reads a file of lines "CHECK [PROXY] # reason".
func ParseSilences(f *source.File) ([]*Silence, error) {
	var silences []*Silence
	for n := 1; n <= f.LineCount(); n++ {
		line := f.LineSpan(n)
		entry, reason, _ := strings.Cut(line.Text(), "#")
		words, reason := strings.Fields(entry), strings.TrimSpace(reason)
		if len(words) == 0 {
			continue
		}
		if len(words) > 2 || reason == "" {
			return nil, fmt.Errorf("%s: write CHECK [PROXY] # reason", line.Cite().Place())
		}
		silences = append(silences, &Silence{Check: words[0], Reason: reason, At: line, subject: strings.Join(words[1:], "")})
	}
	return silences, nil
}

// commentSilences finds "# fairway:ignore CHECK reason". It covers the line that it is on or
// above, and a whole section if that line is a header.
func commentSilences(site *model.Site) []*Silence {
	var silences []*Silence
	for _, doc := range site.Config.Documents {
		for i, line := range doc.Lines {
			_, rest, found := strings.Cut(line.Comment.Text(), silenceMark)
			if !found {
				continue
			}
			s := newSilence(line.Span, rest)
			s.lines, s.subject = covered(doc.Lines[i:])
			silences = append(silences, s)
		}
	}
	return silences
}

func newSilence(at source.Span, text string) *Silence {
	s := &Silence{At: at}
	if words := strings.Fields(text); len(words) > 0 {
		s.Check, s.Reason = strings.TrimRight(words[0], ":"), strings.Join(words[1:], " ")
	}
	return s
}

// manifestSilences finds the same comment in YAML, where it covers the line that it is on or above.
// One that is about HAProxy belongs to a configuration in a ConfigMap.
func manifestSilences(site *model.Site, checks []Check) []*Silence {
	if site.Network == nil {
		return nil
	}
	var silences []*Silence
	for _, f := range site.Network.Files {
		for n, marked := 1, strings.Contains(f.Text, silenceMark); marked && n <= f.LineCount(); n++ {
			before, rest, found := strings.Cut(f.LineSpan(n).Text(), "# "+silenceMark)
			s := newSilence(f.LineSpan(n), rest)
			if s.lines = s.At; strings.TrimSpace(before) == "" {
				s.lines = source.FirstSet(f.LineSpan(n+1), s.At)
			}
			if found && slices.ContainsFunc(checks, func(c Check) bool { return c.ID == s.Check && c.Network }) {
				silences = append(silences, s)
			}
		}
	}
	return silences
}

func covered(lines []*syntax.Line) (span source.Span, proxy string) {
	first := slices.IndexFunc(lines, func(l *syntax.Line) bool { return len(l.Words) > 0 })
	if first < 0 {
		return lines[0].Span, ""
	}
	span = lines[first].Span
	if !syntax.IsSectionKind(lines[first].Word(0)) {
		return span, ""
	}
	for _, line := range lines[first+1:] {
		if syntax.IsSectionKind(line.Word(0)) {
			break
		}
		span = span.To(line.Span)
	}
	return span, lines[first].Word(1)
}

func (s *Silence) hides(f Finding) bool {
	if s.Check != f.Check || s.Reason == "" {
		return false
	}
	_, name, _ := strings.Cut(f.Subject, " ")
	// The line after the covered ones starts at their very end.
	onLines := s.lines.Contains(f.At.Before()) && f.At.Start < s.lines.End
	return s.lines.IsZero() && s.subject == "" || s.subject != "" && s.subject == name || onLines
}

func (r *Result) silence(findings []Finding, silences []*Silence) []Finding {
	return slices.DeleteFunc(findings, func(f Finding) bool {
		hidden := false
		for _, s := range silences {
			if !s.hides(f) {
				continue
			}
			if s.used = true; !hidden {
				hidden, r.Silenced = true, append(r.Silenced, Silenced{f, s})
			}
		}
		return hidden
	})
}

// faultySilences reports the comments that hid nothing. Those of a file may serve other sites.
func (r *Result) faultySilences(silences []*Silence, checks []Check) []Finding {
	var found []Finding
	for _, s := range silences {
		if !s.lines.IsZero() {
			found = append(found, s.fault(checks, r.NotChecked)...)
		}
	}
	return found
}

// UnusedSilences reports the entries of a file that hid nothing in any of the results.
func UnusedSilences(silences []*Silence, checks []Check, results []Result) []Finding {
	var notChecked []NotChecked
	for _, r := range results {
		notChecked = append(notChecked, r.NotChecked...)
	}
	for _, c := range checks {
		if !slices.ContainsFunc(results, func(r Result) bool { return c.appliesTo(r.Site) }) {
			notChecked = append(notChecked, NotChecked{Check: c.ID})
		}
	}
	var found []Finding
	for _, s := range silences {
		found = append(found, s.fault(checks, notChecked)...)
	}
	return found
}

func (s *Silence) fault(checks []Check, notChecked []NotChecked) []Finding {
	f := Finding{Check: SilenceCheck, Subject: "silence " + s.Check, Severity: Info, Basis: Observed}
	f.Point(s.At)
	switch {
	case !slices.ContainsFunc(checks, func(c Check) bool { return c.ID == s.Check }):
		f.Title, f.Cause = "A silence names no known check", fmt.Sprintf("There is no check called %q.", s.Check)
		f.Fix = Fix{Summary: "Correct the id.", Commands: []string{"fairway checks"}}
	case s.Reason == "":
		f.Title, f.Cause = "A silence gives no reason, so it is not honoured", "The next person on call needs to know why "+s.Check+" is hidden."
		f.Fix.Summary = "Write the reason after the check's id."
	case s.used || slices.ContainsFunc(notChecked, func(n NotChecked) bool { return n.Check == s.Check }):
		return nil
	default:
		f.Title, f.Cause = "A silence no longer matches anything", s.Check+" does not fire here, and the silence would hide its return."
		f.Fix.Summary = "Delete the silence."
	}
	return []Finding{f}
}
