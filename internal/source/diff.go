package source

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Diff is the rewrite as a unified diff, with each line passed through mask. It keeps as much
// context as it can without taking in a line that mask changes, so that it still applies.
func (r Rewrite) Diff(from, to string, mask func(string) string) string {
	edits := udiff.Lines(r.File.Text, r.Text)
	var masked strings.Builder
	for context := udiff.DefaultContextLines; context >= 0; context-- {
		plain, err := udiff.ToUnified(from, to, r.File.Text, edits, context)
		if err != nil {
			return ""
		}
		masked.Reset()
		contextMasked := false
		for line := range strings.Lines(plain) {
			safe := line[:1] + mask(line[1:])
			contextMasked = contextMasked || safe != line && line[0] == ' '
			masked.WriteString(safe)
		}
		if !contextMasked {
			break
		}
	}
	return masked.String()
}
