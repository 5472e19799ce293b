package loading

import (
	"slices"
	"strings"

	"fairway/internal/check"
	"fairway/internal/haproxy/logs"
	"fairway/internal/haproxy/syntax"
	"fairway/internal/model"
)

func duplicateBind() check.Check {
	return check.Check{
		ID: "bind-duplicate", Needs: []check.Need{check.Config},
		Explains: []string{"cert-lacks-address", portTakenID}, Run: sharedPorts,
	}
}

// socket is what the kernel goes by. It prefers a specific address to a wildcard, and IPv4's
// wildcard to IPv6's, so only equal sockets share connections.
type socket struct {
	host string
	ipv6 bool
	port int
}

func sharedPorts(site *model.Site) []check.Finding {
	var found []check.Finding
	first := map[socket]listener{}
	for _, l := range listeners(site) {
		if !competes(site, l) {
			continue
		}
		text := l.Address.Text
		key := socket{l.Address.Host, strings.Contains(text, "::") || strings.Contains(text, "6@"), l.Address.Port}
		switch other, taken := first[key]; {
		case !taken:
			first[key] = l
		case other.frontend.Name != l.frontend.Name && !reported(found, l) && len(found) < maxProblems:
			found = append(found, explainShared(site, other, l))
		}
	}
	return found
}

// competes reports whether the line is surely in force, with nothing that sets its socket apart.
func competes(site *model.Site, l listener) bool {
	apart := slices.ContainsFunc(l.Line.Words, func(w syntax.Word) bool {
		return w.Unknown || slices.Contains([]string{"interface", "namespace", "process"}, w.Text)
	})
	return !apart && !l.Line.Undecided && !l.frontend.Section.Opaque && !isPasted(site, l.Line.At())
}

func explainShared(site *model.Site, first, second listener) check.Finding {
	a, b := first.frontend, second.frontend
	f := check.Finding{Subject: "frontend " + b.Name, Aside: !a.ServesAPI() && !b.ServesAPI()}
	f.Point(second.Line.At(), first.Line.At())
	f.Title = "Frontends " + a.Name + " and " + b.Name + " both bind " + showAddress(second.Address.Host, second.Address.Port)
	f.Cause = "HAProxy loads this without a word, and the kernel splits new connections between the two. Some of each one's clients reach the other."
	f.Fix.Summary = "Give each an address or port of its own, or merge them and route on the name in the TLS hello."
	f.Faults = []logs.Fault{logs.WrongName, logs.UnknownCA, logs.PlainAnswer, logs.Closed}
	f.Rate(check.Error, check.Inferred)
	switch {
	case site.Config.Global.Section.Find("noreuseport") != nil:
		f.Cause = "With noreuseport the second bind fails, and HAProxy does not load."
		f.Faults = noListenerFaults()
		for _, alert := range site.Life.Alerts {
			if _, port := splitLogged(alert.Address); alert.Kind == logs.BindFailed && port == second.Address.Port {
				f.Basis = check.Observed
				f.Quote(alert.Cite)
			}
		}
	case len(a.Backends) > 0 && slices.Equal(a.Backends, b.Backends) && a.Mode.Value == b.Mode.Value && first.SSL.Value == second.SSL.Value:
		f.Rate(check.Warning, check.Risk)
		f.Cause = "The kernel splits new connections between the two. They lead to the same backends today, but a change to one will reach only some of the clients."
		f.Fix.Summary = "Keep one of them."
	case !f.Aside && f.QuoteComplaint(site):
		f.Basis = check.Observed
	}
	return f
}
