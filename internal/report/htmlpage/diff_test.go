package htmlpage

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const twoFiles = "--- a\n+++ a\n@@ -7,2 +7,2 @@\n kept\n--- dashes\n+++ pluses\n--- /dev/null\n+++ b\n@@ -0,0 +1 @@\n+new\n\\ No newline at end of file\n"

func TestDiffLines(t *testing.T) {
	want := []diffLine{
		{"head", 0, "--- a"}, {"head", 0, "+++ a"}, {"head", 0, "@@ -7,2 +7,2 @@"}, {"kept", 7, " kept"}, {"removed", 8, "--- dashes"}, {"added", 0, "+++ pluses"},
		{"head", 0, "--- /dev/null"}, {"head", 0, "+++ b"}, {"head", 0, "@@ -0,0 +1 @@"}, {"added", 0, "+new"}, {"head", 0, `\ No newline at end of file`},
	}
	if diff := cmp.Diff(want, diffLines(twoFiles)); diff != "" {
		t.Error(diff)
	}
}

func FuzzDiffLines(f *testing.F) {
	f.Add(twoFiles)
	f.Fuzz(func(t *testing.T, diff string) {
		if got, want := len(diffLines(diff+"\n")), strings.Count(diff, "\n")+1; got != want {
			t.Errorf("%d lines of %d", got, want)
		}
	})
}
