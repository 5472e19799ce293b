//go:build linux

package proxy_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"fairway/internal/lab"
)

func TestAClientTooManyOfTheStatsSocketIsToldWhy(t *testing.T) {
	t.Parallel()
	path := lab.Dir(t) + "/admin.sock"
	startRig(t, greeter(t, "a", ""), "global", "stats socket "+path, "stats timeout 1h")
	connect := func() net.Conn {
		conn, err := net.Dial("unix", path)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		return conn
	}
	for range 16 {
		conn := connect()
		_, err := conn.Write([]byte("prompt\n"))
		must(t, err)
		_, err = conn.Read(make([]byte, 1))
		must(t, err)
	}
	if answer := readLine(connect()); !strings.Contains(answer, "16 clients at a time") {
		t.Errorf("got %q", answer)
	}
}
