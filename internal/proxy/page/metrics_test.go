package page

import (
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"fairway/internal/haproxy/stat"
	"fairway/internal/lab"
	"fairway/internal/source"
)

func TestMetricsHaveTheirValues(t *testing.T) {
	_, h := troubled(t, everything)
	text := get(h, "/metrics").Body.String()
	for _, want := range []string{
		`fairway_serve_server_rank{proxy="api",server="b",rank="slow"} 1`,
		`fairway_serve_server_rank{proxy="api",server="b",rank="ready"} 0`,
		`fairway_serve_server_rank{proxy="api",server="d",rank="ready"} 0`,
		`fairway_serve_moved_connections_total{proxy="api",server="c"} 7`,
		`fairway_serve_replays_total{proxy="api"} 21`,
		`fairway_serve_replays_denied_total{proxy="api"} 22`,
		`fairway_serve_last_resort_total{proxy="api"} 23`,
		`fairway_serve_shed_connections_total 24`,
		`fairway_serve_reloads_total 25`,
		`fairway_serve_failed_reloads 1`,
		`haproxy_backend_active_servers{proxy="api"} 2`,
		`haproxy_backend_agg_server_status{proxy="api",state="UP"} 2`,
	} {
		if !strings.Contains(text, "\n"+want+"\n") {
			t.Errorf("missing: %s", want)
		}
	}

	got, _ := stat.Read(source.NewFile("metrics", text))
	var rows []string
	for _, row := range got.Rows {
		rows = append(rows, row.Cite.Text)
	}
	if want := []string{
		"frontend api OPEN, 0 of 500 sessions", "frontend stats OPEN, 0 of 500 sessions", "backend api UP",
		"api/a UP, check L7OK 200 in 3ms", "api/b UP, check L7TOUT in 5000ms", "api/c DOWN, check L7STS 500 in 2000ms", "api/d MAINT",
	}; !slices.Equal(rows, want) || got.Info == nil || got.Info.MaxConn != 500 {
		t.Errorf("read back as %q and %+v", rows, got.Info)
	}

	if text := get(h, "/metrics?scope=server&no-maint").Body.String(); !strings.Contains(text, `server="a"`) ||
		strings.Contains(text, `server="d"`) || strings.Contains(text, "haproxy_backend") {
		t.Errorf("the query is ignored:\n%s", text)
	}
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	fake, h := troubled(t, everything)
	fake.State.Version = "a\"b\\c\nd\xff"
	fake.Server("api", "a").Weight = 10
	check := exec.CommandContext(t.Context(), lab.Need(t, "promtool"), "check", "metrics")
	check.Stdin = get(h, "/metrics").Body
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestSeriesAreNamedAsInHAProxy(t *testing.T) {
	address := lab.FreeAddress(t)
	h := lab.StartHAProxy(t, strings.NewReplacer("127.0.0.1:6443", lab.FreeAddress(t), "127.0.0.1:8404", address,
		"127.0.0.1:1", lab.FreeAddress(t), "127.0.0.1:2", lab.FreeAddress(t), "127.0.0.1:3", lab.FreeAddress(t)).Replace(pools+everything))
	h.WaitSettled(t)
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	theirs, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	_, ours := troubled(t, everything)
	compared := 0
	for line := range strings.Lines(get(ours, "/metrics").Body.String()) {
		if strings.HasPrefix(line, "haproxy_") && !strings.Contains(line, "version=") {
			line = line[:strings.LastIndexByte(line, ' ')+1]
		} else if !strings.HasPrefix(line, "# TYPE haproxy_") {
			continue
		}
		if compared++; !strings.Contains(string(theirs), "\n"+line) {
			t.Errorf("HAProxy has no %s", line)
		}
	}
	if compared < 200 {
		t.Errorf("compared only %d lines", compared)
	}
}
