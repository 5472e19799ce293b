package logs

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"fairway/internal/haproxy/logs/loggen"
)

func wantProblem(t *testing.T, timeline *Timeline, phrase string) {
	t.Helper()
	if !containsAny(strings.Join(timeline.Problems, "\n"), phrase) {
		t.Errorf("no problem says %q: %q", phrase, timeline.Problems)
	}
}

func TestLongRunKeepsItsEnds(t *testing.T) {
	const flaps = 1000
	var lines []string
	for n := range flaps {
		lines = append(lines, syslogAt(20*n)+down, syslogAt(20*n+10)+up)
	}
	got := read(t, lines...)
	told := 0
	for _, e := range got.Events {
		told += 1 + e.Skipped
	}
	first, last := got.Events[0], got.Events[len(got.Events)-1]
	if told != 2*flaps || len(got.Events) > 2*(keepFirst+2*keepLatest) || first.Cite.Line != 1 || last.Cite.Line != 2*flaps {
		t.Errorf("%d events, from line %d to %d, stand for %d", len(got.Events), first.Cite.Line, last.Cite.Line, told)
	}
	wantProblem(t, got, "like events")
}

func TestManySubjectsAreBounded(t *testing.T) {
	const servers = 10000
	lines := []string{"backend api has no server available!", tcpLine}
	for n := range servers {
		name := fmt.Sprintf("/s%d", n)
		lines = append(lines, strings.Replace(down, "/cp1", name, 1), strings.Replace(connection(n, 1), "/cp1", name, 1))
	}
	got := read(t, lines...)
	if len(got.Events) > maxEvents || len(got.Flows) > maxFlows {
		t.Errorf("%d events and %d flows", len(got.Events), len(got.Flows))
	}
	if got.Events[0].Kind != NoServer || got.Flows[0].End != "cD" || got.Events[len(got.Events)-1].Server != "s9999" {
		t.Error("the rare event, the failed connection or the latest event was left out")
	}
	wantProblem(t, got, "different subjects")
	wantProblem(t, got, "different paths")
}

func TestLongLines(t *testing.T) {
	filler := strings.Repeat("é", maxLine)
	got := read(t, syslog+tcpLine+" "+filler, "Unable to connect to the server: "+filler[:9000]+": EOF", down)
	wantEvents(t, got, "client-error closed", isDown)
	if cite := got.Events[0].Cite.Text; len(cite) > maxCiteText+3 || !strings.HasSuffix(cite, "é: EOF") || got.Lines != 3 || connections(got) != 1 {
		t.Errorf("%d lines, %d connections and a citation of %d bytes", got.Lines, connections(got), len(cite))
	}
	wantProblem(t, got, "64 KiB")
	wantProblem(t, read(t, strings.Repeat("2026-03-02T10:00:00Z stdout P "+filler[:9000]+"\n", 20)), "64 KiB")
}

func TestTrafficDoesNotAllocate(t *testing.T) {
	for _, format := range []loggen.Format{loggen.TCP, loggen.HTTP} {
		lines := bytes.Split(generated(t, 1<<20, format), []byte("\n"))[1:]
		r := &reader{clock: newClock(Options{Now: now()})}
		pass := func() {
			for _, line := range lines {
				r.readLine(line)
			}
		}
		for range 10 { // until the rarer flows have their buffers
			pass()
		}
		if allocs := testing.AllocsPerRun(1, pass); allocs > float64(len(lines))/100 {
			t.Errorf("%s: %v allocations for %d lines", format, allocs, len(lines))
		}
	}
}

// chunked hands out text in pieces of the given sizes, over and over.
type chunked struct {
	text  string
	sizes []int
	reads int
}

func (c *chunked) Read(p []byte) (int, error) {
	n := copy(p[:min(len(p), c.sizes[c.reads%len(c.sizes)])], c.text)
	c.reads++
	if c.text = c.text[n:]; c.text == "" {
		return n, io.EOF
	}
	return n, nil
}

func TestChunkingDoesNotMatter(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	pieces := []string{tcpLine + "\r\n", strings.Repeat("x", maxLine-1), "x", "\n", "2026-03-02T10:00:00Z stdout P Server \n"}
	for _, s := range stories(t) {
		pieces = append(pieces, s.log)
	}
	rapid.Check(t, func(rt *rapid.T) {
		log := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 8).Draw(rt, "pieces"), "")
		sizes := rapid.SliceOfN(rapid.IntRange(1, 2*maxLine), 1, 5).Draw(rt, "sizes")
		got, err := Read(&chunked{text: log, sizes: sizes}, Options{Name: "log", Now: now()})
		if diff := cmp.Diff(read(t, log), got); err != nil || diff != "" {
			rt.Fatalf("%v\n%s", err, diff)
		}
	})
}

func TestLinesCutAnywhere(t *testing.T) {
	lines := []string{
		syslog + tcpLine, "Mon 2026-03-02 10:00:00 UTC lb1 haproxy[7]: " + down, "[2026-03-02 10:00:00+01:00] a.log:1:b",
		`<134>1 2026-03-02T11:00:00+01:00 lb1 haproxy 7 - [a b="\]"] ` + tcpLine, "2026-03-02T10:00:00Z stdout F \x1b[1mx\x1b]0;t\a",
		`a:1 [02/Mar/2026:10:00:00.000] fe api/b 0/0/1/-1/3 504 198 - - sH-- 1/1/0/0/+1 0/0 "GET /"`,
	}
	for _, s := range stories(t) {
		lines = append(lines, strings.Split(s.log, "\n")...)
	}
	for _, line := range lines {
		var cuts []string
		for i := range len(line) {
			cuts = append(cuts, line[:i], line[i:])
		}
		if got := read(t, cuts...); got.Lines != len(cuts) {
			t.Errorf("%q: read %d of %d lines", line, got.Lines, len(cuts))
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, s := range stories(f) {
		f.Add(s.log)
	}
	f.Add("<134>1 2026-03-02T11:00:00+01:00 lb1 haproxy 7 - [a] " + tcpLine + "\n\x1b[1m2026-03-02T10:00:00Z stdout P a\n")
	f.Add(`{"log":"a\n","time":"2026-03-02T10:00:00Z"}` + "\n" + `{"termination_state":"SC","Tt":1}`)
	f.Fuzz(func(t *testing.T, log string) {
		one := read(t, log)
		for _, got := range []*Timeline{one, Merge(one, one)} {
			if got.Recognised > got.Lines || !slices.IsSortedFunc(got.Events, compareEvents) {
				t.Fatalf("inconsistent timeline: %+v", got)
			}
			for _, e := range got.Events {
				if e.Kind == "" || e.Cite.Line < 1 || e.Cite.Line > got.Lines || got.Recognised == 0 {
					t.Fatalf("bad event: %+v", e)
				}
			}
			for _, flow := range got.Flows {
				if len(flow.Recent) == 0 || flow.Count < len(flow.Recent) || len(flow.End) != 2 {
					t.Fatalf("bad flow: %+v", flow)
				}
			}
		}
	})
}
