package change

import (
	"strings"
	"testing"

	"fairway/internal/source"
)

func TestTheIndexOfEditsFindsEveryConflict(t *testing.T) {
	file := source.NewFile("f", strings.Repeat("x", 4*editBlock))
	offsets := []int{0, 1, editBlock - 1, editBlock, editBlock + 1, 2*editBlock + 9, 4 * editBlock}
	var edits []source.Edit
	for i, start := range offsets {
		for _, end := range offsets[i:] {
			edits = append(edits, source.Edit{Span: source.Span{File: file, Start: start, End: end}})
		}
	}
	for _, a := range edits {
		taken := editIndex{}
		taken.add([]source.Edit{a})
		for _, b := range edits {
			if taken.conflicts(b) != a.Conflicts(b) {
				t.Errorf("%d-%d and %d-%d", a.Span.Start, a.Span.End, b.Span.Start, b.Span.End)
			}
		}
	}
}
