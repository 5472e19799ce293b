package source

import (
	"fmt"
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
		for line := range strings.Lines(recounted(plain)) {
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

// recounted writes a diff's ranges anew. go-udiff gives an empty range as one line, which git and patch reject.
func recounted(diff string) string {
	hunks := strings.Split(diff, "\n@@")
	growth := 0
	for i, hunk := range hunks[1:] {
		header, body, _ := strings.Cut(hunk, "\n")
		first, count := 0, 1
		_, _ = fmt.Sscanf(header, " -%d,%d", &first, &count)
		// An empty range names the line above it.
		above := first - min(count, 1)
		kept := strings.Count("\n"+body, "\n ")
		before, after := kept+strings.Count("\n"+body, "\n-"), kept+strings.Count("\n"+body, "\n+")
		hunks[i+1] = fmt.Sprintf(" -%d,%d +%d,%d @@\n%s", above+min(before, 1), before, above+growth+min(after, 1), after, body)
		growth += after - before
	}
	return strings.Join(hunks, "\n@@")
}
