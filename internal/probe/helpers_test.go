package probe

import (
	"fmt"
	"io"
	"net"
	"testing"

	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/syntax"
	"fairway/internal/lab"
	"fairway/internal/observe"
	"fairway/internal/source"
)

const defaults = `defaults
    mode tcp
    timeout connect 5s
    timeout client 1m
    timeout server 1m
`

// targetsOf returns every server and listener of a config.
func targetsOf(text string, api bool) Targets {
	document := syntax.Parse(source.NewFile("haproxy.cfg", text).Whole())
	var targets Targets
	for _, proxy := range config.Load([]*syntax.Document{document}, config.Environment{}).Proxies {
		for _, server := range proxy.Servers {
			targets.Servers = append(targets.Servers, Server{Config: server, API: api})
		}
		for _, bind := range proxy.Binds {
			targets.Frontends = append(targets.Frontends, Frontend{Proxy: proxy, Bind: bind, Servers: len(proxy.Servers)})
		}
	}
	return targets
}

// backend is a config with one server, whose line ends in server.
func backend(rules, server string) string {
	return fmt.Sprintf("%sbackend b\n%s\nserver s %s\n", defaults, rules, server)
}

func onlyServer(t *testing.T, probes *observe.Probes) observe.ServerProbe {
	t.Helper()
	if len(probes.Servers) != 1 {
		t.Fatalf("got %d servers, skipped %q", len(probes.Servers), probes.Skipped)
	}
	return probes.Servers[0]
}

func wantAll(t *testing.T, what string, attempts []observe.Attempt, outcome observe.Outcome, code int) {
	t.Helper()
	if len(attempts) == 0 {
		t.Errorf("%s: no attempts", what)
	}
	for _, attempt := range attempts {
		if attempt.Outcome != outcome || attempt.Code != code {
			t.Errorf("%s: got %+v, want %s %d", what, attempt, outcome, code)
		}
	}
}

// serve handles each connection to a new listener, closes it, and returns the address.
func serve(t testing.TB, handle func(net.Conn)) string {
	t.Helper()
	listener := lab.Listen(t, "127.0.0.1:0")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func silent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func hangUp(conn net.Conn) { _, _ = conn.Read(make([]byte, 4096)) }

func reset(conn net.Conn) {
	hangUp(conn)
	_ = conn.(*net.TCPConn).SetLinger(0)
}

// answering replies once the client has spoken, and keeps the connection open.
func answering(text string) func(net.Conn) {
	return func(conn net.Conn) {
		hangUp(conn)
		_, _ = io.WriteString(conn, text)
		silent(conn)
	}
}
