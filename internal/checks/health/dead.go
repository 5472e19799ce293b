package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/stat"
	"fairway/internal/model"
	"fairway/internal/phrase"
	"fairway/internal/source"
)

// longGone is longer than a server stays overloaded without a single check passing.
const longGone = 30 * time.Minute

func dead() check.Check {
	return check.Check{
		ID: deadID, Needs: []check.Need{check.ServerStates},
		Explains: []string{noServerID},
		Run:      eachBackend(unreachableServers),
	}
}

func unreachable(s *model.Server) bool {
	return s.Fails(stat.L4Failed, stat.L4Timeout, stat.SocketError, model.Unresolved)
}

func refuses(s *model.Server) bool {
	return s.Fails(stat.L4Failed) && (s.Failure.Check.Info == "" || strings.Contains(strings.ToLower(s.Failure.Check.Info), "refused"))
}

// reason says in a few words how a server fails its check.
func reason(s *model.Server) string {
	switch c := s.Failure.Check; {
	case refuses(s):
		return "refuses connections"
	case c.Status == model.Unresolved:
		return "has a name that does not resolve"
	case c.Status == stat.L4Timeout:
		return "does not answer at all"
	case c.Status == stat.L4Failed || c.Status == stat.SocketError:
		return strings.TrimSuffix("cannot be reached: "+c.Info, ": ")
	case c.Status == stat.L6Timeout:
		return "accepts connections but completes no TLS handshake"
	case c.Status == stat.L6Invalid:
		return "fails the TLS handshake"
	case c.Status == stat.L7Timeout:
		return "does not answer the check in time"
	case c.Status == stat.L7Status && c.Code > 0:
		return fmt.Sprintf("answers the check with %d", c.Code)
	}
	return "fails its check"
}

func since(f *model.Failure) string {
	switch {
	case !f.From.IsZero() && f.Over && !f.To.IsZero():
		return fmt.Sprintf(", from %s to %s", phrase.Time(f.From), phrase.Time(f.To))
	case !f.From.IsZero():
		return ", since " + phrase.Time(f.From) + " or earlier"
	case f.For > 0:
		return ", for " + phrase.Duration(f.For) + " or more"
	}
	return ""
}

// twin is the same server in the backend's last resort, or nil.
func twin(s *model.Server) *model.Server {
	if spare := s.Backend.LastResort; spare != nil {
		if i := slices.IndexFunc(spare.Servers, func(o *model.Server) bool { return o.Address.Text == s.Address.Text }); i >= 0 {
			return spare.Servers[i]
		}
	}
	return nil
}

// toldElsewhere reports whether the server is a last-resort copy of one that fails too.
func toldElsewhere(site *model.Site, s *model.Server) bool {
	return s.Backend.IsLastResort && slices.ContainsFunc(site.Backends, func(b *model.Backend) bool {
		return b.LastResort == s.Backend && len(b.Where(func(o *model.Server) bool { return o.Failure != nil && twin(o) == s })) > 0
	})
}

func unreachableServers(site *model.Site, b *model.Backend) (check.Finding, bool) {
	servers := preferFailing(b.Where(func(s *model.Server) bool { return unreachable(s) && !toldElsewhere(site, s) }))
	if len(servers) == 0 {
		return check.Finding{}, false
	}
	n := len(servers)
	f := check.About(b, servers...)
	f.Faults = check.NoServerFaults()
	var lines []source.Span
	var reasons []string
	for _, s := range servers[:min(n, 4)] {
		lines, reasons = append(lines, s.Line.At()), append(reasons, s.Name+" "+reason(s)+since(s.Failure)+".")
	}
	f.Point(lines...)
	f.QuoteFailures(servers)
	if f.Cause = strings.Join(reasons, " "); f.Severity != check.Error {
		f.Title = phrase.List(f.Servers) + phrase.Agree(n, " was unreachable, and is back", " were unreachable, and are back")
		f.Cause = "Then, " + f.Cause
		f.Fix.Summary = "Nothing, if that was a planned restart. Otherwise read the server's own log for that time."
		return f, true
	}
	f.Title = phrase.List(f.Servers) + phrase.Agree(n, " is dead", " are dead")
	if b.All(servers) {
		f.Title = "HAProxy cannot connect to " + strings.Replace(strings.Replace(who(b, servers), "all ", "any of the ", 1), "both ", "either of the ", 1)
		f.Fix.Summary = "Start the servers, or correct their address and port. If they work from elsewhere, look at the firewall between."
		if port := servers[0].Address.Port; b.API != "" && port != 6443 && port != 0 {
			f.Fix.Summary += fmt.Sprintf(" API servers usually listen on 6443, not %d.", port)
		}
		return f, true
	}
	if !b.LoadState.IsSet() && servers[0].Check.Value {
		f.Cause += " Every reload presumes all servers UP, and sends clients to a dead one until its first check."
	}
	for _, s := range servers {
		if missed := s.FailedConnects(); len(missed) > 0 {
			f.Quote(missed[0].Last().Cite)
			f.Cause += fmt.Sprintf(" %s failed on %s.", phrase.Count(model.Connections(missed), "connection"), s.Name)
		}
	}
	f.Fix = removal(servers)
	return f, true
}

func removal(servers []*model.Server) check.Fix {
	them := phrase.Agree(len(servers), "it", "them")
	fix := check.Fix{Optional: true, Summary: fmt.Sprintf("Remove %s if gone for good. Otherwise bring %s back, and meanwhile disable %s.", them, them, them)}
	for _, s := range servers {
		for _, same := range []*model.Server{s, twin(s)} {
			if same != nil && same.Line != nil && !same.FromTemplate && !same.Line.Undecided {
				fix.Edits = append(fix.Edits, config.DeleteLine(same.Line.At())...)
			}
		}
	}
	return fix
}
