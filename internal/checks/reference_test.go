package checks_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fairway/internal/checks"
)

var update = flag.Bool("update", false, "rewrite docs/checks.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/checks.md"
	var want strings.Builder
	want.WriteString("# Checks\n\n<!-- Written by: go test ./internal/checks -update -->\n\n" +
		"`fairway checks ID` prints the same pages. Those marked Kubernetes apply only in front of API servers.\n\n" +
		"| Check | Finds | Scope |\n|---|---|---|\n")
	for _, c := range checks.All() {
		pages, _ := filepath.Glob("*/pages/" + c.ID + ".md")
		page := append(pages, "pages/"+c.ID+".md")[0]
		scope := "general"
		if c.Kubernetes {
			scope = "Kubernetes"
		}
		fmt.Fprintf(&want, "| [%s](../internal/checks/%s) | %s | %s |\n", c.ID, page, c.Summary(), scope)
	}
	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want.String() {
		t.Errorf("docs/checks.md is stale (%v): run go test ./internal/checks -update", err)
	}
}
