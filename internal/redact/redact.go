// Package redact keeps secrets out of everything that fairway prints or stores.
//
// It masks values only and keeps the number of lines, so a masked configuration still parses and
// its line numbers hold. The shapes are matched by hand: there is nothing to compile at start-up.
package redact

import (
	"cmp"
	"slices"
	"strings"
)

// Mask stands in for a secret.
const Mask = "<redacted>"

const (
	// A known secret is hunted in free text only from these lengths on.
	minSecretLength = 6
	minWordLength   = 11
	// maxPasses bounds the repeats that are needed when masking a quote changes how a line reads.
	maxPasses = 8
)

// secret is a range of text to hide.
type secret struct {
	start, end int
	// value is the secret without quotes and escapes.
	value string
	// requote follows the mask where the range would otherwise leave quotes unbalanced.
	requote string
}

// Line masks the secrets that can be told by their shape. The text may have several lines.
// Masking twice changes nothing.
func Line(text string) string {
	for range maxPasses {
		found := find(text)
		if len(found) == 0 {
			break
		}
		text = mask(text, found)
	}
	return text
}

// ConfigSecrets returns the values that Line would mask in a haproxy.cfg, unquoted, each once.
func ConfigSecrets(text string) []string {
	var values []string
	seen := map[string]bool{}
	for _, s := range find(text) {
		if !seen[s.value] {
			seen[s.value] = true
			values = append(values, s.value)
		}
	}
	return values
}

// Redactor masks known secrets wherever they occur. A nil Redactor knows none.
type Redactor struct{ known []string }

// New makes a Redactor for the given secrets. It ignores those that cannot be told from ordinary
// words: any under 6 bytes, and lower-case words under 11 letters. Masking every "haproxy" in a
// report would ruin it and give the password away. Such secrets are still masked by their shape.
func New(secrets ...string) *Redactor {
	r := &Redactor{}
	for _, s := range secrets {
		for line := range strings.Lines(s) {
			line = strings.TrimSpace(line)
			ordinary := len(line) < minSecretLength || len(line) < minWordLength && consistsOf(line, isLower)
			if !ordinary && !strings.Contains(Mask, line) {
				r.known = append(r.known, line)
			}
		}
	}
	slices.Sort(r.known)
	r.known = slices.Compact(r.known)
	return r
}

// Text masks what Line masks, and every occurrence of a known secret.
func (r *Redactor) Text(s string) string {
	if r == nil {
		return Line(s)
	}
	found := find(s)
	for _, known := range r.known {
		for at := 0; ; {
			i := strings.Index(s[at:], known)
			if i < 0 {
				break
			}
			at += i + len(known)
			found = append(found, secret{start: at - len(known), end: at})
		}
	}
	if len(found) == 0 {
		return s
	}
	return Line(mask(s, found))
}

func find(text string) []secret {
	var s scanner
	var key privateKey
	for line := range strings.Lines(text) {
		s.line = strings.TrimRight(line, "\r\n")
		if !key.scan(&s) {
			s.scan()
		}
		s.offset += len(line)
	}
	return s.found
}

// mask replaces the ranges, joining those that overlap.
func mask(text string, found []secret) string {
	slices.SortStableFunc(found, func(a, b secret) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for _, s := range found {
		if s.start >= done {
			out.WriteString(text[done:s.start])
			out.WriteString(Mask)
			out.WriteString(s.requote)
		}
		done = max(done, s.end)
	}
	out.WriteString(text[done:])
	return out.String()
}
