package check_test

import (
	"strings"
	"testing"

	"fairway/internal/check"
	"fairway/internal/model"
	"fairway/internal/source"
)

// everyBackend gives the checks "header" and "server", which fire on those lines of each backend.
func everyBackend() []check.Check {
	at := func(id string, line func(*model.Backend) source.Span) check.Check {
		return check.Check{ID: id, Run: func(site *model.Site) []check.Finding {
			var found []check.Finding
			for _, b := range site.Backends {
				f := check.About(b)
				f.Point(line(b))
				found = append(found, f)
			}
			return found
		}}
	}
	return []check.Check{
		at("header", func(b *model.Backend) source.Span { return b.Section.At() }),
		at("server", func(b *model.Backend) source.Span { return b.Servers[0].Line.At() }),
		{ID: "probed", Needs: []check.Need{check.Probes}, Run: func(*model.Site) []check.Finding { return nil }},
	}
}

func hidden(r check.Result) string {
	var words []string
	for _, s := range r.Silenced {
		words = append(words, s.Finding.Check+"/"+s.Finding.Backend+": "+s.By.Reason)
	}
	return strings.Join(words, ", ")
}

func silenceTitles(findings []check.Finding) string {
	var titles []string
	for _, f := range findings {
		if f.Check == check.SilenceCheck {
			titles = append(titles, f.Title)
		}
	}
	return strings.Join(titles, ", ")
}

func parse(t *testing.T, text string) []*check.Silence {
	t.Helper()
	silences, err := check.ParseSilences(source.NewFile("ignore", text))
	if err != nil {
		t.Fatal(err)
	}
	return silences
}

const stale = "A silence no longer matches anything"

func TestSilenceByComment(t *testing.T) {
	for name, c := range map[string]struct{ old, new, hidden, reported string }{
		"on the line":          {":6443", ":6443 # fairway:ignore server it is known", "server/api: it is known", ""},
		"above the line":       {"backend web\n", "backend web\n# fairway:ignore server: known\n", "server/web: known", ""},
		"on a header":          {"backend api", "backend api # fairway:ignore server known", "server/api: known", ""},
		"not the next section": {"backend api", "# fairway:ignore header known\nbackend api", "header/api: known", ""},
		"not the next line":    {":6443", ":6443 # fairway:ignore header known", "", stale},
		"twice":                {"backend api\n", "backend api # fairway:ignore server a\n# fairway:ignore server b\n", "server/api: a", ""},
		"at the end":           {":80\n", ":80\n# fairway:ignore server known\n", "", stale},
		"without a reason":     {":6443", ":6443 # fairway:ignore server", "", "A silence gives no reason, so it is not honoured"},
		"without a check":      {":6443", ":6443 # fairway:ignore", "", "A silence names no known check"},
		"of a check not run":   {":6443", ":6443 # fairway:ignore probed known", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := check.Run(siteOf(strings.Replace(twoBackends, c.old, c.new, 1)), everyBackend(), nil)
			if got, reported := hidden(r), silenceTitles(r.Findings); got != c.hidden || reported != c.reported {
				t.Errorf("hid %q and reported %q, want %q and %q", got, reported, c.hidden, c.reported)
			}
		})
	}
}

func TestSilenceByFile(t *testing.T) {
	silences := parse(t, "# known findings\r\n\nheader # everywhere\r\nserver web # here\nserver gone # old\nprobed # not run\n")
	r := check.Run(siteOf(twoBackends), everyBackend(), silences)
	if got, want := hidden(r), "header/api: everywhere, header/web: everywhere, server/web: here"; got != want {
		t.Errorf("hid %q, want %q", got, want)
	}
	if got := outline(r.Findings); got != "server" {
		t.Errorf("left %q", got)
	}
	unused := check.UnusedSilences(silences, everyBackend(), []check.Result{r})
	if silenceTitles(unused) != stale || unused[0].At.Line() != 5 {
		t.Errorf("unused: %+v", unused)
	}
}

func TestSilencedCauseLeavesItsSymptoms(t *testing.T) {
	seen := check.Finding{Severity: check.Error, Basis: check.Observed}
	checks := []check.Check{finds("cause", seen, "outage"), finds("outage", seen)}
	if got := outline(check.Run(siteOf(twoBackends), checks, parse(t, "cause # known")).Findings); got != "outage" {
		t.Errorf("got %q", got)
	}
}

func TestMalformedSilenceNamesItsLine(t *testing.T) {
	for _, line := range []string{"server", "server api #  ", "server api more # why"} {
		_, err := check.ParseSilences(source.NewFile("ignore", "header # fine\n"+line))
		if err == nil || !strings.HasPrefix(err.Error(), "ignore:2: ") {
			t.Errorf("%q gave %v", line, err)
		}
	}
}

func FuzzParseSilences(f *testing.F) {
	f.Add("# note\nserver api # why\r\nheader #a#b")
	f.Add("a b c # d\n\n#")
	f.Fuzz(func(t *testing.T, text string) {
		silences, err := check.ParseSilences(source.NewFile("ignore", text))
		if err != nil && silences != nil {
			t.Fatal("a malformed file gave silences")
		}
		for _, s := range silences {
			if line := s.At.Text(); s.Check == "" || s.Reason == "" || !strings.Contains(line, s.Check) || !strings.Contains(line, s.Reason) {
				t.Fatalf("%q gave %+v", line, s)
			}
		}
	})
}
