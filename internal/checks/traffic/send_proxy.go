package traffic

import (
	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
	"fairway/internal/source"
)

func sendProxy() check.Check {
	return check.Check{
		ID: "send-proxy-to-api", Kubernetes: true, Needs: []check.Need{check.Config},
		Explains: []string{"server-failing", "server-flapping", "no-server-left", "check-verify-fails"},
		Run:      eachAPIBackend(sendsProxyHeader),
	}
}

func sendsProxyHeader(site *model.Site, b *model.Backend) []check.Finding {
	servers := b.Where(func(s *model.Server) bool {
		// A check that passes behind the header shows that something there does read it.
		understood := s.Plan().SendProxy > 0 && s.Plan().TLS && s.PassesHTTP()
		return (s.SendProxy.Value > 0 || s.CheckSendProxy.Value) && !understood
	})
	if len(servers) == 0 || servers[0].SendProxy.Value == 0 && !servers[0].Failing() {
		return nil
	}
	f := check.About(b, servers...)
	f.Faults = append(check.NoServerFaults(), logs.PlainAnswer)
	f.Point(source.FirstSet(servers[0].SendProxy.At, servers[0].CheckSendProxy.At))
	rateCertain(site, &f)
	if servers[0].Failing() {
		f.QuoteFailures(servers)
	}
	for _, e := range site.Events(logs.HandshakeError) {
		if e.Fault == logs.NotTLS {
			f.Basis = check.Observed
			f.Quote(e.Cite)
			break
		}
	}
	f.Title = "Connections to the API server fail: it does not speak the PROXY protocol"
	f.Cause = "send-proxy puts a header before the client's TLS handshake. The API server takes it for a broken handshake and closes the connection."
	configs := model.Configs(servers)
	f.Fix = check.Fix{Summary: "Remove send-proxy.", Edits: append(
		config.UnsetServerOption(configs, func(s *config.Server) source.Span { return s.SendProxy.At }),
		config.UnsetServerOption(configs, func(s *config.Server) source.Span { return s.CheckSendProxy.At })...)}
	return []check.Finding{f}
}
