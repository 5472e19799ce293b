package source_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"fairway/internal/lab"
	"fairway/internal/source"
)

func TestDiffBesideASecretStillApplies(t *testing.T) {
	const before = "a\nsecret 1\nb\nsecret 2\nc\nd\nsecret 3\n"
	mask := func(line string) string { return strings.ReplaceAll(line, "secret", "***") }
	for name, after := range map[string]string{
		"deletion":  "a\nsecret 1\nsecret 2\nc\nd\nsecret 3\n",
		"insertion": "a\nsecret 1\nnew\nb\nsecret 2\nc\nd\nsecret 3\n",
		"at top":    "new\na\nsecret 1\nb\nsecret 2\nc\nd\nsecret 3\n",
		"several":   "secret 1\nB\nB\nsecret 2\nsecret 3\nend\n",
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		diff := source.Rewrite{File: source.NewFile("file", before), Text: after}.Diff("file", "file", mask)
		patch := exec.Command(lab.Need(t, "patch"), path)
		patch.Stdin = strings.NewReader(diff)
		out, err := patch.CombinedOutput()
		if got, _ := os.ReadFile(path); err != nil || string(got) != after || strings.Contains(diff, "secret") {
			t.Errorf("%s: %v %s\n%s\ngave %q", name, err, out, diff, got)
		}
	}
}
