package health

import (
	"fmt"
	"slices"

	"fairway/internal/check"
	"fairway/internal/haproxy/stat"
	"fairway/internal/model"
	"fairway/internal/phrase"
	"fairway/internal/source"
)

const unauthorizedID = "check-unauthorized"

func unauthorized() check.Check {
	return check.Check{
		ID: unauthorizedID, Kubernetes: true, Needs: []check.Need{check.ServerStates},
		Explains: serverSymptoms(),
		Run:      eachAPIBackend(checkTurnedAway),
	}
}

func checkTurnedAway(site *model.Site, b *model.Backend) (check.Finding, bool) {
	gets := func(code int) []*model.Server {
		return b.Where(func(s *model.Server) bool {
			return s.Fails(stat.L7Status) && s.Failure.Check.Code == code && !s.Stale()
		})
	}
	code, servers := 401, preferFailing(gets(401))
	if len(servers) == 0 || !servers[0].Failing() && slices.ContainsFunc(gets(403), (*model.Server).Failing) {
		// A server answers 403 for a moment as it starts, so that alone proves nothing.
		code, servers = 403, slices.DeleteFunc(gets(403), func(s *model.Server) bool { return !s.Failing() })
		if !b.All(servers) {
			return check.Finding{}, false
		}
	}
	f := check.About(b, servers...)
	f.Faults = check.NoServerFaults()
	f.Point(source.FirstSet(b.Health.Request.Line.At(), b.Health.Kind.At))
	f.QuoteFailures(servers)
	f.Title = fmt.Sprintf("HAProxy %s: the health URL refuses the check with %d", marks(site, b, servers), code)
	switch hasCredentials := servers[0].Crt.IsSet() || b.Health.Request.Header("authorization") != ""; {
	case hasCredentials:
		f.Cause = "The server is up, and does not accept the check's credentials: they have expired, or come from another CA."
	case code == 401:
		f.Cause = "The server is up, but refuses anonymous requests (--anonymous-auth=false), and the check carries no credentials."
	default:
		f.Cause = "The server is up, but anonymous callers may not make this request: the system:public-info-viewer binding is gone, or the check's method is not GET."
	}
	f.Cause = phrase.Sentences(f.Cause, whenOver(servers))
	f.Fix.Summary = "Give the check a client certificate from the cluster's CA (crt FILE on the server lines; it needs no role), or let anonymous callers read the health URLs."
	if h := b.Health; servers[0].Failing() && !h.Scripted && h.Request.Line != nil {
		f.Fix.Edits = expectOnly(h, fmt.Sprintf("http-check expect rstatus ^(200|%d)$", code))
	}
	if len(f.Fix.Edits) > 0 {
		f.Fix.Summary += fmt.Sprintf(" Until then, the diff counts %d as alive. That notices a dead or hung server, but not one that is unready.", code)
	}
	return f, true
}
