package cli

import (
	"flag"
	"os"
	"strings"
	"testing"

	"fairway/internal/manual"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md")

func TestCommandReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	want := "# Commands\n\n<!-- Written by: go test ./internal/cli -run Reference -update -->\n\n" +
		"`fairway COMMAND --help` and `man fairway-COMMAND` say the same.\n\n" + manual.Markdown(documented())
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("docs/commands.md is stale (%v): run go test ./internal/cli -run Reference -update", err)
	}
}

// A default that is worked out for the reader would put the builder's into the man pages.
func TestCommandReferenceIsTheSameForEveryone(t *testing.T) {
	for _, variable := range []string{"HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "FAIRWAY_STATE_DIR", "KUBECONFIG"} {
		t.Setenv(variable, "/of-the-builder")
	}
	for line := range strings.Lines(manual.Markdown(documented())) {
		if strings.Contains(line, "/of-the-builder") {
			t.Errorf("this depends on the environment: %s", line)
		}
	}
}
