//go:build linux

package proxy_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"fairway/internal/lab"
	"fairway/internal/proxy"
	"fairway/internal/proxy/status"
)

// An api is a stand-in for an API server. Any path but the health URLs answers with its name.
type api struct {
	name, address string
	server        *http.Server
	// health is the status of the health URLs, or hang.
	health atomic.Int64
	frozen atomic.Bool
	probes atomic.Int64
}

const hang = 0

func startAPI(t *testing.T, name, address string) *api {
	a := &api{name: name, address: address}
	a.health.Store(http.StatusOK)
	a.server = &http.Server{Handler: a, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{
		Certificates: []tls.Certificate{lab.NewPKI(t).Serving(t, lab.CertSpec{}).TLS},
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			for a.frozen.Load() && t.Context().Err() == nil {
				time.Sleep(5 * time.Millisecond)
			}
			return nil, nil
		},
	}}
	listener := lab.Listen(t, address)
	go func() { _ = a.server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { a.server.Close() })
	return a
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, "z") {
		fmt.Fprintln(w, a.name)
		return
	}
	a.probes.Add(1)
	if code := a.health.Load(); code == hang {
		<-r.Context().Done()
	} else {
		w.WriteHeader(int(code))
	}
}

func (a *api) line(options string) string {
	return "server " + a.name + " " + a.address + " " + options
}

// startPair has two API servers with only the TCP check, and waits until both have been probed.
func startPair(t *testing.T, o proxy.Options, lines ...string) (r *rig, a, b *api) {
	a, b = startAPI(t, "a", lab.FreeHost(t)+":6443"), startAPI(t, "b", lab.FreeHost(t)+":6443")
	r = startWith(t, o, append(lines, a.line("check"), b.line("check"))...)
	if !o.Strict {
		awaitRounds(t, 2, a, b)
	}
	return r, a, b
}

func awaitRounds(t *testing.T, n int64, servers ...*api) {
	t.Helper()
	for _, a := range servers {
		from := a.probes.Load()
		lab.Eventually(t, "probes of "+a.name, func() bool { return a.probes.Load() >= from+n })
	}
}

// ask makes a request on a connection, and returns who answered, or "".
func ask(conn net.Conn) string {
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: api\r\n\r\n")
	reply := make([]byte, 1024)
	n, _ := conn.Read(reply)
	_, body, _ := strings.Cut(string(reply[:n]), "\r\n\r\n")
	return strings.TrimSpace(body)
}

func (r *rig) dialTLS() net.Conn { return tls.Client(r.dial(), &tls.Config{InsecureSkipVerify: true}) }

// hold opens n connections to one server.
func (r *rig) hold(name string, n int) (conns []net.Conn) {
	r.await("connections to "+name, func() bool {
		if conn := r.dialTLS(); ask(conn) == name {
			conns = append(conns, conn)
		} else {
			conn.Close()
		}
		return len(conns) == n
	})
	return conns
}

func (r *rig) askers(n int) (names string) {
	for range n {
		conn := r.dialTLS()
		names += ask(conn)
		conn.Close()
	}
	return names
}

func awaitCut(t *testing.T, conns ...net.Conn) {
	t.Helper()
	for _, conn := range conns {
		_, err := conn.Read(make([]byte, 1))
		timeout, ok := err.(net.Error) //nolint:errorlint // A read returns it unwrapped.
		equal(t, "the connection is cut", err != nil && (!ok || !timeout.Timeout()), true)
	}
}

// This test and the next run apart from those that burn CPU, which would make a server truly slower.
func TestClientsLeaveAServerThatIsWorseThanAnother(t *testing.T) {
	for _, c := range []struct {
		name   string
		strike func(*api)
		rank   status.Rank
		log    string
	}{
		{"frozen", func(a *api) { a.frozen.Store(true) }, status.RankDead, "does not answer: closing its 3 connections"},
		{"hung", func(a *api) { a.health.Store(hang) }, status.RankSlow, "stays slow: closing its 3 connections one by one"},
		{"draining", func(a *api) { a.health.Store(500) }, status.RankNotReady, "stays not ready: closing its 3 connections one by one"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r, a, b := startPair(t, proxy.Options{})
			onA, onB := r.hold("a", 3), r.hold("b", 1)
			// Connections from before a reload are looked after as well.
			r.reloadWith("retries 2", a.line("check"), b.line("check"))
			r.await("only the held connections", func() bool { return r.pool().Current == 4 })
			c.strike(a)
			awaitCut(t, onA...)
			r.awaitLog(c.log)
			r.awaitLog("Server pool/a is DOWN, reason: Layer")
			equal(t, "the rank", r.server("a").Rank, c.rank)
			equal(t, "answerers", r.askers(4), "bbbb")
			equal(t, "who answers on the other server's connection", ask(onB[0]), "b")
			_, since, _ := strings.Cut(r.log.String(), "closing its 3")
			equal(t, "it was logged again while it stayed so", strings.Contains(since, "pool/a is DOWN"), false)

			a.frozen.Store(false)
			a.health.Store(200)
			r.hold("a", 1)
		})
	}
}

func TestASharedFaultEmptiesNoPoolAndCutsNothing(t *testing.T) {
	for _, c := range []struct {
		name   string
		health int64
		rank   status.Rank
	}{
		{"slow health", hang, status.RankSlow}, {"etcd stall", 500, status.RankNotReady},
		{"no anonymous access", 401, status.RankReady}, {"forbidden", 403, status.RankReady},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r, a, b := startPair(t, proxy.Options{}, "option httpchk GET /healthz", "timeout check 200ms",
				"default-server check-ssl verify none inter 500ms fall 1 on-marked-down shutdown-sessions")
			held := r.hold("a", 1)
			a.health.Store(c.health)
			b.health.Store(c.health)
			awaitRounds(t, 8, a)
			r.awaitRank("a", c.rank)
			r.awaitRank("b", c.rank)
			lastResort := r.pool().LastResort
			equal(t, "requests answered", len(r.askers(4)), 4)
			equal(t, "the pool is shown as up", r.pool().Up, c.rank <= status.RankSlow)
			equal(t, "connections were a last resort", r.pool().LastResort >= lastResort+4, c.rank != status.RankReady)
			a.health.Store(200)
			b.health.Store(200)
			r.awaitRank("a", status.RankReady)
			equal(t, "who answers on the held connection", ask(held[0]), "a")
		})
	}
}

func TestAPauseOfAllServersCutsNothing(t *testing.T) {
	t.Parallel()
	r, a, b := startPair(t, proxy.Options{})
	held := r.hold("a", 1)
	a.frozen.Store(true)
	b.frozen.Store(true)
	r.awaitRank("a", status.RankDead)
	r.awaitRank("b", status.RankDead)
	b.frozen.Store(false)
	a.frozen.Store(false)
	awaitRounds(t, 4, a)
	equal(t, "who answers on the held connection", ask(held[0]), "a")
}

func TestA403RightAfterARestartIsNotYetReady(t *testing.T) {
	t.Parallel()
	r, a, _ := startPair(t, proxy.Options{})
	r.awaitRank("a", status.RankReady)
	a.frozen.Store(true)
	r.awaitRank("a", status.RankDead)
	a.health.Store(403)
	a.frozen.Store(false)
	r.awaitRank("a", status.RankNotReady)
	r.Skip(time.Minute)
	r.awaitRank("a", status.RankReady)
}

func TestAReplayHidesAFrozenServer(t *testing.T) {
	t.Parallel()
	a, b := startAPI(t, "a", lab.FreeAddress(t)), startAPI(t, "b", lab.FreeAddress(t))
	a.frozen.Store(true)
	r := startRig(t, a.line(""), b.line(""))
	equal(t, "answerers", r.askers(4), "bbbb")
	equal(t, "it took a replay", r.pool().Replays > 0, true)
	// Nothing in the file says that these are API servers, but their certificates do.
	r.await("/readyz to rank the servers", func() bool { return r.pool().API })
}

func TestReplaysKeepToTheirBudget(t *testing.T) {
	t.Parallel()
	swallow := func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) }
	r := startRig(t, "server a "+serverAt(t, swallow), "server b "+serverAt(t, swallow), "server c "+serverAt(t, swallow))
	const clients = 300
	for range clients {
		_, err := r.dial().Write(clientHello([]byte("hello"), 100))
		must(t, err)
	}
	r.await("the budget to run out", func() bool { return r.pool().ReplaysDenied > 2*clients })
	if replays := r.pool().Replays; replays < 200 || replays > 200+clients/5 {
		t.Errorf("there were %d replays", replays)
	}
}

func TestOtherServicesAreNotAskedForReadyz(t *testing.T) {
	t.Parallel()
	a, b := startAPI(t, "a", lab.FreeAddress(t)), startAPI(t, "b", lab.FreeAddress(t))
	r := startRig(t, "default_backend other", "backend other # fairway:not-api", a.line(""), b.line(""))
	equal(t, "requests answered", len(r.askers(2)), 2)
	r.Skip(time.Minute)
	equal(t, "requests answered", len(r.askers(2)), 2)
	equal(t, "probes", a.probes.Load()+b.probes.Load(), 0)
}

// skipUntilDown brings checks forward. A short inter would do so too, but is also their deadline.
func (r *rig) skipUntilDown() {
	r.await("the pool to be DOWN", func() bool {
		r.Skip(20 * time.Second)
		return !r.pool().Up
	})
}

func TestStrictGoesByTheFilesCheckAlone(t *testing.T) {
	t.Parallel()
	r, a, b := startPair(t, proxy.Options{Strict: true}, "option httpchk GET /healthz",
		"default-server check-ssl verify none inter 20s fall 1 on-marked-down shutdown-sessions", "timeout tunnel 20d")
	held := r.hold("a", 1)
	a.health.Store(401)
	b.health.Store(401)
	r.skipUntilDown()
	awaitCut(t, held...)
	r.awaitLog("backend pool has no server available!")
	equal(t, "answerers", r.askers(2), "")
}

func TestObservedErrorsMarkAServerDown(t *testing.T) {
	t.Parallel()
	listener := listen(t, lab.FreeAddress(t), greet("a"))
	r := startWith(t, proxy.Options{Strict: true}, "option redispatch",
		"server a "+listener.Addr().String()+" check inter 1h observe layer4 error-limit 1 on-error mark-down", greeter(t, "b", ""))
	r.awaitRank("a", status.RankReady)
	listener.Close()
	equal(t, "answerers", r.answerers(2), "b b")
	r.awaitLog("Server pool/a is DOWN, reason: Health analyze")
}

func TestADeadServerIsProbedLessOftenAndLoggedOnce(t *testing.T) {
	t.Parallel()
	var deadChecks, neededChecks atomic.Int64
	var fails atomic.Bool
	checks := "option ssl-hello-chk\ndefault-server check inter 20s downinter 20ms fall 1"
	r := startRig(t, checks,
		"server dead "+serverAt(t, func(*net.TCPConn) { deadChecks.Add(1) }),
		"server live "+serverAt(t, func(conn *net.TCPConn) {
			if !fails.Load() {
				_, _ = conn.Write([]byte{0x16, 3, 1, 0, 0})
				_, _ = io.Copy(io.Discard, conn)
			}
		}),
		// This one is alone in its pool, so it keeps the file's pace.
		"listen other", "bind "+lab.FreeAddress(t), checks, "server needed "+serverAt(t, func(*net.TCPConn) { neededChecks.Add(1) }))
	r.awaitRank("dead", status.RankDead)
	r.Skip(time.Hour)
	dead, needed := deadChecks.Load(), neededChecks.Load()
	r.await("checks of the other pool", func() bool { return neededChecks.Load() > needed+20 })
	equal(t, "the dead server was left alone", deadChecks.Load() <= dead+2, true)
	equal(t, "times that it was logged", strings.Count(r.log.String(), "pool/dead"), 1)

	// When it is needed, it is looked at again.
	fails.Store(true)
	r.Skip(20 * time.Second)
	r.await("checks of the dead server", func() bool { return deadChecks.Load() > dead+10 })
}

func TestAStateIsLoggedWithTheResultBehindIt(t *testing.T) {
	t.Parallel()
	a, b := startAPI(t, "a", lab.FreeHost(t)+":6443"), startAPI(t, "b", lab.FreeHost(t)+":6443")
	a.health.Store(500)
	b.health.Store(500)
	r := startRig(t, "default_backend api", "backend api", "option httpchk GET /healthz", "default-server check check-ssl verify none inter 1h", a.line(""), b.line(""))
	r.await("the file's checks to fail", func() bool {
		servers := r.Snapshot().Backends[1].Servers
		return servers[0].FailedChecks > 0 && servers[1].FailedChecks > 0
	})
	r.awaitLog("api/a is DOWN")
	a.health.Store(200)
	r.awaitLog("api/a is UP, reason: Layer7 check passed")
	equal(t, "a section without servers is reported", strings.Contains(r.log.String(), "backend pool"), false)
}

// A replica must not get the writes of a primary that has stepped down.
func TestOtherServicesGoByTheirCheckAlone(t *testing.T) {
	t.Parallel()
	agent := startAPI(t, "agent", lab.FreeAddress(t))
	host, port, _ := net.SplitHostPort(agent.address)
	listen(t, host+":5432", greet("primary"))
	r := startRig(t, "option httpchk GET /primaryz", "timeout tunnel 20d",
		"server db "+host+":5432 check port "+port+" check-ssl verify none inter 20s on-marked-down shutdown-sessions")
	held, name := r.greeted()
	equal(t, "the answerer", name, "primary")
	agent.health.Store(503)
	r.skipUntilDown()
	awaitCut(t, held)
	r.awaitLog("backend pool has no server available!")
	equal(t, "the answerer", r.answerers(1), "")
}

// A route or a firewall of this host fails a connect at once, with an error of its own.
func TestAServerThatThisHostMayNotReachIsDown(t *testing.T) {
	t.Parallel()
	lab.NeedIsolation(t)
	for i, kind := range []string{"blackhole", "prohibit", "unreachable"} {
		host := fmt.Sprint("10.11.15.", 1+i)
		must(t, exec.Command(lab.Need(t, "ip"), "route", "replace", kind, host).Run())
		r := startRig(t, "server a "+host+":6443 check")
		r.awaitLog("pool/a is DOWN, reason: Layer4 connection problem")
	}
}
