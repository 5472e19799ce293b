package check_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"fairway/internal/check"
	"fairway/internal/evidence"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
	"fairway/internal/source"
)

const twoBackends = `defaults
    mode tcp
backend api
    server cp1 192.0.2.11:6443
backend web
    server w1 192.0.2.21:80
`

func siteOf(config string) *model.Site {
	var bundle evidence.Bundle
	bundle.Add(evidence.FromBytes("haproxy.cfg", []byte(config)))
	return model.Read(bundle, model.Options{}).Sites[0]
}

func finds(id string, f check.Finding, explains ...string) check.Check {
	return check.Check{ID: id, Explains: explains, Run: func(*model.Site) []check.Finding { return []check.Finding{f} }}
}

// outline writes findings as "cause(symptom symptom) cause".
func outline(findings []check.Finding) string {
	var words []string
	for _, f := range findings {
		if len(f.Symptoms) > 0 {
			f.Check += "(" + outline(f.Symptoms) + ")"
		}
		words = append(words, f.Check)
	}
	return strings.Join(words, " ")
}

func TestRankingAndFolding(t *testing.T) {
	seen := check.Finding{Severity: check.Error, Basis: check.Observed}
	inferred := check.Finding{Severity: check.Error, Basis: check.Inferred}
	warning := check.Finding{Severity: check.Warning, Basis: check.Observed}
	on := func(backend string, servers ...string) check.Finding {
		return check.Finding{Severity: check.Error, Basis: check.Observed, Backend: backend, Servers: servers}
	}
	aside, complaint, closes, echo, quotes := seen, seen, inferred, seen, seen
	aside.Aside, aside.Faults = true, []logs.Fault{logs.Closed}
	complaint.Complaint, closes.Faults = logs.Closed, []logs.Fault{logs.Closed}
	alert := source.Cite{File: "haproxy.log", Line: 1, Text: "an alert"}
	echo.Echo, echo.Evidence, quotes.Evidence = alert, []source.Cite{alert}, []source.Cite{alert}

	for name, c := range map[string]struct {
		checks []check.Check
		want   string
	}{
		"severity, then basis, then order": {[]check.Check{finds("a", warning), finds("b", inferred), finds("c", seen), finds("d", seen)}, "c d b a"},
		"the API comes before the rest":    {[]check.Check{finds("a", aside), finds("b", inferred)}, "b a"},
		"a complaint yields to a cause":    {[]check.Check{finds("a", complaint), finds("b", inferred)}, "b a"},
		"a symptom vouches for its cause":  {[]check.Check{finds("a", closes), finds("b", seen), finds("c", complaint)}, "a(c) b"},
		"an aside explains no complaint":   {[]check.Check{finds("a", aside), finds("b", complaint)}, "a b"},
		"a chain folds flat":               {[]check.Check{finds("c", seen), finds("b", seen, "c"), finds("a", seen, "b")}, "a(c b)"},
		"a cycle keeps a root":             {[]check.Check{finds("a", seen, "b"), finds("b", seen, "a")}, "b(a)"},
		"a warning explains no error":      {[]check.Check{finds("a", warning, "b"), finds("b", seen)}, "b a"},
		"a risk explains nothing seen":     {[]check.Check{finds("a", check.Finding{Severity: check.Warning}, "b"), finds("b", warning)}, "b a"},
		"another backend is not explained": {[]check.Check{finds("a", on("api"), "b"), finds("b", on("web"))}, "a b"},
		"all servers must be covered":      {[]check.Check{finds("a", on("api", "x"), "b", "c"), finds("b", on("api", "x", "y")), finds("c", on("api", "x"))}, "a(c) b"},
		"a quoted echo is dropped":         {[]check.Check{finds("a", echo), finds("b", quotes)}, "b"},
		"a lone echo stays":                {[]check.Check{finds("a", echo)}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := outline(check.Run(siteOf(twoBackends), c.checks, nil).Findings); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestFoldingKeepsEveryFindingOnceAndHidesNoWorseOne(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	site, ids := siteOf(twoBackends), strings.Fields("a b c d e f")
	rapid.Check(t, func(t *rapid.T) {
		var checks []check.Check
		for _, id := range ids {
			checks = append(checks, finds(id, check.Finding{
				Severity: check.Severity(rapid.IntRange(0, 2).Draw(t, "severity")),
				Basis:    check.Basis(rapid.IntRange(0, 2).Draw(t, "basis")),
				Backend:  rapid.SampledFrom([]string{"", "api", "web"}).Draw(t, "backend"),
			}, rapid.SliceOf(rapid.SampledFrom(ids)).Draw(t, "explains")...))
		}
		roots := check.Run(site, checks, nil).Findings
		var got []string
		for _, root := range roots {
			got = append(got, root.Check)
			for _, symptom := range root.Symptoms {
				if got = append(got, symptom.Check); symptom.Severity > root.Severity {
					t.Fatalf("%s hides the worse %s", root.Check, symptom.Check)
				}
			}
		}
		if slices.Sort(got); !slices.Equal(got, ids) || !slices.IsSortedFunc(roots, check.Compare) {
			t.Fatalf("got %s", outline(roots))
		}
	})
}

func TestChecksThatLackEvidenceAreListed(t *testing.T) {
	nothing := func(*model.Site) []check.Finding { return nil }
	found := finds("found", check.Finding{})
	found.Needs = []check.Need{check.Probes}
	checks := []check.Check{
		found,
		{ID: "met", Needs: []check.Need{check.Config}, Run: nothing},
		{ID: "general", Needs: []check.Need{check.Config, check.Load}, Run: nothing},
		{ID: "kubernetes", Kubernetes: true, Needs: []check.Need{check.Probes}, Run: nothing},
	}
	want := []check.NotChecked{{Check: "general", Needs: check.Load}, {Check: "kubernetes", Needs: check.Probes}}
	if diff := cmp.Diff(want, check.Run(siteOf(twoBackends), checks, nil).NotChecked); diff != "" {
		t.Error(diff)
	}
	noAPI := siteOf("defaults\n    mode tcp\nbackend web\n    server w1 192.0.2.21:80\n")
	if diff := cmp.Diff(want[:1], check.Run(noAPI, checks, nil).NotChecked); diff != "" {
		t.Errorf("without API servers: %s", diff)
	}
}
