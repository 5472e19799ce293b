package change

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"fairway/internal/change/journal"
)

func TestRollbackTellsItsOwnTextFromAnotherEdit(t *testing.T) {
	page := os.Getpagesize()
	var lines strings.Builder
	for i := 0; lines.Len() < 3*page; i++ {
		fmt.Fprintf(&lines, "    server s%d 192.0.2.1:%d check\n", i, 1000+i)
	}
	original := "backend api\n    timeout check 5s\n    retries 1\n" + lines.String()
	written := strings.Replace(original, "    timeout check 5s\n    retries 1\n", "    timeout check 16s\n", 1)
	f := journal.File{InPlace: true, After: journal.Hash(written), Diff: "-    timeout check 5s\n-    retries 1\n+    timeout check 16s\n"}
	for _, tc := range []struct {
		name, content string
		own           bool
	}{
		{"the new text", written, true},
		{"killed before the padding was cut off", written + strings.Repeat("\n", len(original)-len(written)), true},
		{"killed after two pages", written[:2*page] + original[2*page:], true},
		{"killed while being restored", original + "\n\n", true},
		{"an edit of the same length", strings.Replace(original, "check 5s", "check 6s", 1), false},
		{"a line added to the old text", original + "    fullconn 9\n", false},
		{"a line added to the new text", written + "    fullconn 9\n", false},
		{"a line taken from the old text", strings.Replace(original, "    retries 1\n", "", 1), false},
	} {
		if own := leftByChange(f, original, tc.content); own != tc.own {
			t.Errorf("%s: taken for the change's own: %v", tc.name, own)
		}
	}
}
