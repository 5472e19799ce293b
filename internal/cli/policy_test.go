package cli_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fairway/internal/cli"
)

func fairway(t *testing.T, stdin string, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs bytes.Buffer
	status = cli.Run(t.Context(), "fairway", args, cli.Streams{In: strings.NewReader(stdin), Out: &out, Err: &errs})
	return out.String(), errs.String(), status
}

func policyCases(t *testing.T) []string {
	t.Helper()
	files, _ := filepath.Glob("testdata/policy/*/expect.tsv")
	if len(files) == 0 {
		t.Fatal("no policy cases")
	}
	return files
}

func TestPolicyCases(t *testing.T) {
	for _, file := range policyCases(t) {
		for _, version := range []string{"", "3.32"} {
			if out, errs, status := fairway(t, "", "test", file, "-f", filepath.Dir(file), "--calico-version="+version); status != 0 {
				t.Errorf("%s, version %q: exit status %d\n%s%s", file, version, status, out, errs)
			}
		}
	}
}

// Each denied case either gets a fix that opens it and breaks nothing, or is denied by a rule that says so.
func TestFixOpensEveryDeniedCase(t *testing.T) {
	for _, file := range policyCases(t) {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(content)) {
			words := strings.Fields(line)
			if words[3] != "denied" {
				continue
			}
			question := []string{"why", words[0], words[1], words[2], "-f", filepath.Dir(file)}
			fix, errs, status := fairway(t, "", append(question, "--fix")...)
			if explicit := !strings.Contains(line, "end of tier") && !strings.Contains(file, "es-canary"); explicit {
				if status != 1 || fix != "" || !strings.Contains(errs, "explicitly") {
					t.Errorf("%s: an explicit Deny gave exit status %d\n%s%s", line, status, fix, errs)
				}
				continue
			}
			if out, _, after := fairway(t, fix, append(question, "-f", "-")...); status != 0 || after != 0 {
				t.Errorf("%s: exit status %d, and %d with the fix\n%s%s%s", line, status, after, fix, errs, out)
			} else if out, _, status := fairway(t, fix, "diff", "-f", filepath.Dir(file), "--apply-file", "-"); status != 0 {
				t.Errorf("%s: the fix breaks something\n%s%s", line, fix, out)
			}
		}
	}
}
