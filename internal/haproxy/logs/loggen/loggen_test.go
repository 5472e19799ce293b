package loggen_test

import (
	"bytes"
	"io"
	"testing"

	"fairway/internal/haproxy/logs"
	"fairway/internal/haproxy/logs/loggen"
)

func TestLogIsRepeatableAndReadable(t *testing.T) {
	const size = 5 << 20
	for _, format := range []loggen.Format{loggen.TCP, loggen.HTTP} {
		var log, again bytes.Buffer
		for _, w := range []io.Writer{&log, &again} {
			if err := loggen.Write(w, size, format); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(log.Bytes(), again.Bytes()) {
			t.Errorf("%s: two runs differ", format)
		}
		if over := log.Len() - size; over < 0 || over > 300 {
			t.Errorf("%s: %d bytes over the size", format, over)
		}
		timeline, err := logs.Read(&log, logs.Options{Now: loggen.Start().AddDate(0, 1, 0)})
		if err != nil {
			t.Fatal(err)
		}
		connections := 0
		for _, f := range timeline.Flows {
			connections += f.Count
			if f.HTTP != (format == loggen.HTTP) || f.Frontend != loggen.Frontend || f.Backend != loggen.Backend {
				t.Errorf("%s: unexpected flow from %q", format, f.First.Cite.Text)
			}
		}
		if len(timeline.Events) < 3 || connections+len(timeline.Events) != timeline.Lines {
			t.Errorf("%s: %d lines gave %d connections and %d events", format, timeline.Lines, connections, len(timeline.Events))
		}
	}
}

func TestErrorsAreReported(t *testing.T) {
	if loggen.Write(io.Discard, 1, "clf") == nil {
		t.Error("an unknown format was accepted")
	}
	_, closed := io.Pipe()
	closed.Close()
	if loggen.Write(closed, 1<<20, loggen.TCP) == nil {
		t.Error("a failed write went unreported")
	}
}
