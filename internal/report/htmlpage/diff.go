package htmlpage

import (
	"fmt"
	"strings"
)

// diffLine is one line of a unified diff. Number is in the old file, and 0 for a line that is not there.
type diffLine struct {
	Class  string
	Number int
	Text   string
}

// diffLines counts each hunk's lines, since a removed line may itself start with "--".
func diffLines(diff string) []diffLine {
	var lines []diffLine
	var number, oldLeft, newLeft int
	for text := range strings.Lines(diff) {
		line := diffLine{Class: "head", Text: strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")}
		switch inHunk := oldLeft > 0 || newLeft > 0; {
		case !inHunk && strings.HasPrefix(text, "@@ "):
			before, after, _ := strings.Cut(text[len("@@ "):], " ")
			number, oldLeft = hunkRange(before)
			_, newLeft = hunkRange(after)
		case !inHunk || text[0] == '\\':
		case text[0] == '+':
			line.Class = "added"
			newLeft--
		case text[0] == '-':
			line.Class, line.Number = "removed", number
			number, oldLeft = number+1, oldLeft-1
		default:
			line.Class, line.Number = "kept", number
			number, oldLeft, newLeft = number+1, oldLeft-1, newLeft-1
		}
		lines = append(lines, line)
	}
	return lines
}

// hunkRange reads "-21,3" or "+21".
func hunkRange(text string) (start, count int) {
	count = 1
	_, _ = fmt.Sscanf(strings.TrimLeft(text, "-+"), "%d,%d", &start, &count)
	return start, count
}
