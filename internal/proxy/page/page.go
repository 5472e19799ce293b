// Package page answers the balancer's own HTTP: the stats page, monitor-uri and the metrics.
package page

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"fairway/internal/proxy/spec"
	"fairway/internal/proxy/status"
)

type handler struct {
	page     *spec.Page
	balancer status.Balancer
	// drawing is held while an answer that lists the servers is made.
	drawing sync.Mutex
}

// Handler serves one frontend's page.
func Handler(p *spec.Page, b status.Balancer) http.Handler { return &handler{page: p, balancer: b} }

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	facts := spec.Facts{Source: addrPort(r.RemoteAddr), Pools: h.balancer}
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		facts.Destination = addrPort(local.String())
	}
	rule := slices.IndexFunc(h.page.Access, func(rule spec.Rule) bool { return rule.If.Holds(facts) })
	uri := r.URL.RequestURI()
	is := func(path string) bool { return path != "" && (path == r.URL.Path || path == uri) }
	// As in HAProxy, the stats URI is a prefix and may reach into the query.
	options, isStats := strings.CutPrefix(uri, h.page.StatsURI)
	switch {
	case rule >= 0 && h.page.Access[rule].Reject:
		notice(w, http.StatusForbidden, "Request forbidden by administrative rules.")
	case is(h.page.MonitorURI):
		h.monitor(w, facts)
	case is(h.page.MetricsURI):
		h.draw(w, func(s *status.Snapshot) (string, []byte, error) {
			return "text/plain; version=0.0.4; charset=utf-8", metrics(s, r.URL.Query()), nil
		})
	case isStats && h.page.StatsURI != "":
		h.stats(w, r, strings.FieldsFunc(options, func(r rune) bool { return strings.ContainsRune(";?&", r) }))
	default:
		notice(w, http.StatusServiceUnavailable, "Nothing is served at this path.")
	}
}

// addrPort gives an IPv4 client of an IPv6 socket its IPv4 address, as the rules name it.
func addrPort(text string) netip.AddrPort {
	address, _ := netip.ParseAddrPort(text)
	return netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())
}

// draw makes one answer at a time, so that a crowd shares the processor with the traffic as one client
// would, and none for a client that has been turned out while it waited.
func (h *handler) draw(w http.ResponseWriter, form func(*status.Snapshot) (contentType string, body []byte, err error)) {
	contentType, body, err := func() (string, []byte, error) {
		h.drawing.Lock()
		defer h.drawing.Unlock()
		// The request's context would also end for a client that has only finished sending.
		if err := http.NewResponseController(w).SetReadDeadline(time.Time{}); errors.Is(err, net.ErrClosed) {
			return "", nil, err
		}
		snapshot := h.balancer.Snapshot()
		return form(&snapshot)
	}()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // Only the client's going away can fail it.
}

// notice has the shape of HAProxy's own short answers, which monitors may match.
func notice(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/html")
	w.WriteHeader(code)
	fmt.Fprintf(w, "<html><body><h1>%d %s</h1>\n%s\n</body></html>\n", code, http.StatusText(code), text)
}

func (h *handler) monitor(w http.ResponseWriter, facts spec.Facts) {
	switch {
	case slices.ContainsFunc(h.page.MonitorFail, func(c *spec.Condition) bool { return c.Holds(facts) }):
		notice(w, http.StatusServiceUnavailable, "No server is available to handle this request.")
	case h.balancer.Snapshot().Stopping:
		notice(w, http.StatusServiceUnavailable, "The balancer is stopping.")
	default:
		notice(w, http.StatusOK, "Service ready.")
	}
}

func (h *handler) stats(w http.ResponseWriter, r *http.Request, options []string) {
	if !h.admits(r) {
		realm := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(status.OneLine(cmp.Or(h.page.Realm, "HAProxy Statistics")))
		w.Header().Set("WWW-Authenticate", `Basic realm="`+realm+`"`)
		notice(w, http.StatusUnauthorized, "You need a valid user and password to access this content.")
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		notice(w, http.StatusMethodNotAllowed, "This page changes nothing. Use the stats socket.")
		return
	}
	if h.page.Refresh > 0 && !slices.Contains(options, "norefresh") {
		w.Header().Set("Refresh", strconv.Itoa(int(max(h.page.Refresh/time.Second, 1))))
	}
	h.draw(w, func(s *status.Snapshot) (string, []byte, error) {
		switch rows := selectRows(s.Rows(false), options); {
		case slices.Contains(options, "csv"):
			return "text/plain", status.CSV(rows), nil
		case slices.Contains(options, "typed"):
			return "text/plain", status.Typed(rows), nil
		case slices.Contains(options, "json"):
			return "application/json", status.JSON(rows), nil
		default:
			body, err := h.html(w.Header(), s, rows)
			return "text/html; charset=utf-8", body, err
		}
	})
}

func selectRows(rows []status.Row, options []string) []status.Row {
	if up := slices.Contains(options, "up"); up || slices.Contains(options, "no-maint") {
		rows = status.Hide(rows, up)
	}
	for _, option := range options {
		if scope, ok := strings.CutPrefix(strings.ToLower(option), "scope="); ok {
			rows = slices.DeleteFunc(rows, func(r status.Row) bool {
				return !strings.Contains(strings.ToLower(r.Cells[status.ColProxy]), scope)
			})
		}
	}
	return rows
}

// admits compares hashes, and all of them, so that its time tells nothing about a password.
func (h *handler) admits(r *http.Request) bool {
	if len(h.page.Auth) == 0 {
		return true
	}
	user, password, ok := r.BasicAuth()
	given, matches := sha256.Sum256([]byte(user+":"+password)), 0
	for _, pair := range h.page.Auth {
		wanted := sha256.Sum256([]byte(pair))
		matches |= subtle.ConstantTimeCompare(given[:], wanted[:])
	}
	return ok && matches == 1
}
