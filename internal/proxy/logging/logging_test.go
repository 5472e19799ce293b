package logging

import (
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"fairway/internal/proxy/spec"
)

func TestSyslogGetsEachFormat(t *testing.T) {
	for format, want := range map[string]string{
		"local":   `<131>\w{3} [ \d]\d [\d:]{8} haproxy\[\d+\]: `,
		"rfc3164": `<131>\w{3} [ \d]\d [\d:]{8} \S+ haproxy\[\d+\]: `,
		"rfc5424": `<131>1 \d{4}-\S+ \S+ haproxy \d+ - - `,
		"short":   `<3>`,
		"raw":     ``,
	} {
		socket, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		targets := []spec.LogTarget{{Network: "udp", Address: socket.LocalAddr().String(), Format: format, Facility: 16, Level: Notice, Cap: Error}}
		l := Start(io.Discard, io.Discard)
		l.Log(targets, Info, "below the level")
		l.Log(targets, Alert, "one\nline\x1b")
		l.Close()
		_ = socket.SetDeadline(time.Now().Add(30 * time.Second))
		got := make([]byte, 1024)
		n, _, _ := socket.ReadFrom(got)
		if socket.Close(); !regexp.MustCompile("^" + want + "one line \n$").Match(got[:n]) {
			t.Errorf("%s gives %q", format, got[:n])
		}
	}
}

func TestAnAnnouncementIsShownOnce(t *testing.T) {
	var stdout, stderr strings.Builder
	l := Start(&stdout, &stderr)
	l.Announce([]spec.LogTarget{{Network: "stdout", Format: "raw", Level: Info}}, Notice, "first")
	l.Announce(nil, Notice, "second")
	l.Close()
	if stdout.String() != "first\n" || stderr.String() != "second\n" {
		t.Errorf("stdout has %q, and stderr %q", &stdout, &stderr)
	}
}

func TestAStuckReaderHoldsNobodyUp(t *testing.T) {
	reader, stuck := io.Pipe()
	l := Start(stuck, stuck)
	for range 3 * maxWaiting {
		l.Announce(nil, Notice, "a line")
	}
	if l.Dropped() == 0 {
		t.Error("every line was kept")
	}
	reader.Close()
	l.Close()
}
