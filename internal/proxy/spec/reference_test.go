package spec

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/serve-subset.md")

var tables = []struct {
	title string
	rules []rule
}{
	{"Sections", sectionRules},
	{"`global`", globalRules},
	{"Options of `stats socket`", socketRules},
	{"`defaults`, `frontend`, `backend` and `listen`", proxyRules},
	{"Options of `bind`", bindRules},
	{"Options of `server` and `default-server`", serverRules},
	{"`resolvers`", resolverRules},
}

func TestReferenceIsCurrent(t *testing.T) {
	const (
		path   = "../../../docs/serve-subset.md"
		marker = "<!-- The rest is written by: go test ./internal/proxy/spec -update -->\n"
	)
	got, err := os.ReadFile(path)
	prose, _, found := strings.Cut(string(got), marker)
	if err != nil || !found {
		t.Fatalf("%s lacks its marker (%v)", path, err)
	}
	labels := map[treatment]string{honoured: "Runs", accepted: "No effect", warned: "Warning", httpOnly: "HTTP only", refused: "Refused"}
	var want strings.Builder
	want.WriteString(prose + marker)
	for _, table := range tables {
		fmt.Fprintf(&want, "\n## %s\n\n| Treatment | Keywords | Note |\n|---|---|---|\n", table.title)
		for _, r := range table.rules {
			fmt.Fprintf(&want, "| %s | `%s` | %s |\n", labels[r.treatment], strings.Join(r.names(), "`, `"), r.note)
		}
	}
	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(got) != want.String() {
		t.Error("docs/serve-subset.md is stale: run go test ./internal/proxy/spec -update")
	}
	for _, fetch := range fetches {
		if !strings.Contains(prose, "`"+fetch+"`") {
			t.Errorf("docs/serve-subset.md does not name the fetch %s", fetch)
		}
	}
}

func TestEachKeywordHasOneRule(t *testing.T) {
	for _, table := range tables {
		var seen []string
		for _, r := range table.rules {
			for _, name := range r.names() {
				if name == "" || slices.Contains(seen, name) || len(strings.Fields(name)) > longestKeyword {
					t.Errorf("%s: %q is empty, repeated or too long to be found", table.title, name)
				}
				seen = append(seen, name)
			}
			if r.treatment == refused && !strings.Contains(r.note, ". ") {
				t.Errorf("%s: the refusal of %s gives no next step", table.title, r.names()[0])
			}
		}
	}
}

// TestRefusedKeywordsAreRefused shows that no row is hidden by another, or skipped by the compiler.
func TestRefusedKeywordsAreRefused(t *testing.T) {
	for frame, rules := range map[string][]rule{
		listen + "global\n %s 1\n":               globalRules,
		listen + "global\n stats socket /s %s\n": socketRules,
		listen + " bind :1 %s 1\n":               bindRules,
		listen + " server a 192.0.2.1:1 %s 1\n":  serverRules,
		checked + " %s x 1 x:1\n":                proxyRules,
		"defaults\n %s x 1 x:1\n" + checked:      proxyRules,
	} {
		for _, r := range rules {
			for _, name := range r.names() {
				// The steps of a check count only under its option, and are among the noteCases.
				if r.treatment != refused || name == "tcp-check" || name == "http-check" {
					continue
				}
				text := fmt.Sprintf(frame, strings.TrimSuffix(name, "*"))
				if got := messages(Compile(load(text), Options{}).Refusals); !strings.Contains(got, r.note) {
					t.Errorf("%s is not refused in\n%sgot: %s", name, text, got)
				}
			}
		}
	}
}
