package traffic

import (
	"slices"

	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
	"fairway/internal/source"
)

func tlsTerminated() check.Check {
	return check.Check{
		ID: "tls-terminated", Kubernetes: true, Needs: []check.Need{check.Config},
		Explains: []string{wrongNameID}, Run: eachAPIBackend(endsTLS),
	}
}

func endsTLS(site *model.Site, b *model.Backend) []check.Finding {
	i := slices.IndexFunc(b.Frontends, func(f *model.Frontend) bool { return f.EndsTLS() != nil })
	if i < 0 || b.IsLastResort {
		return nil
	}
	front := b.Frontends[i]
	f := check.About(b)
	f.Faults = []logs.Fault{logs.Anonymous, logs.Unauthorized, logs.UnknownCA, logs.WrongName}
	f.Point(front.EndsTLS().Line.At())
	f.Title = "HAProxy ends TLS, so client certificates never reach the API server"
	f.Cause = "Kubelets, controllers and most admins prove who they are in the TLS handshake. Behind HAProxy's own handshake they arrive as system:anonymous. Only tokens still work."
	denied := mostlyDenied(site, b)
	switch plain := len(b.Encrypted()) == 0 && len(b.Servers) > 0 && b.DefaultsKnown() && !b.Servers[0].Opaque; {
	case plain:
		f.Faults = append(f.Faults, logs.Unavailable, logs.Closed, logs.StreamCut)
		rateCertain(site, &f)
		f.Title = "HAProxy ends TLS and sends plain text to the API server, which takes only TLS"
		f.Cause = "Every request is answered with 400. Adding ssl to the servers would mend that, but client certificates would still be lost."
	case f.QuoteComplaint(site):
		f.Rate(check.Error, check.Observed)
	case !denied.IsZero():
		f.Rate(check.Error, check.Inferred)
		f.Quote(denied)
	default:
		f.Rate(check.Warning, check.Risk)
	}
	if slices.ContainsFunc(b.Encrypted(), func(s *model.Server) bool { return s.Crt.IsSet() }) {
		f.Cause += " Here every caller is given the identity of the crt on the server lines."
	}
	f.Fix.Summary = "Pass TLS through: mode tcp, and no ssl on the bind or server lines. The API servers' certificates must then carry the endpoint's name."
	if len(b.Frontends) == 1 && !slices.ContainsFunc(front.Backends, func(o *model.Backend) bool { return o.API == "" }) {
		f.Fix.Edits, f.Fix.Optional = passThrough(front), f.Severity != check.Error
	}
	return []check.Finding{f}
}

// mostlyDenied quotes a 401 or 403, if that is how most requests have ended since HAProxy last loaded.
func mostlyDenied(site *model.Site, b *model.Backend) source.Cite {
	var cite source.Cite
	lead := 0
	for _, flow := range b.Flows {
		switch {
		case !site.Life.SinceLoad(flow.Last().Stamp):
		case flow.Status == 401 || flow.Status == 403:
			lead, cite = lead+flow.Count, flow.Last().Cite
		default:
			lead -= flow.Count
		}
	}
	if lead < 2 {
		return source.Cite{}
	}
	return cite
}

// tlsBindOptions take a value and mean nothing without ssl.
var tlsBindOptions = []string{"crt", "crt-list", "ca-file", "ca-verify-file", "crl-file", "verify", "alpn", "npn", "ciphers", "ciphersuites", "curves", "ssl-min-ver", "ssl-max-ver"}

func passThrough(front *model.Frontend) []source.Edit {
	edits := front.ToTCPMode()
	for _, bind := range front.Binds {
		words := bind.Line.Words
		for i := 2; i < len(words); i++ {
			if words[i].Text == "ssl" || words[i].Text == "strict-sni" {
				edits = append(edits, config.DeleteWords(words[i].Span)...)
			} else if slices.Contains(tlsBindOptions, words[i].Text) && i+1 < len(words) {
				edits = append(edits, config.DeleteWords(words[i].Span.To(words[i+1].Span))...)
				i++
			}
		}
	}
	for _, b := range front.Backends {
		edits = slices.Concat(edits, b.ToTCPMode(), b.TLSForChecksOnly())
	}
	return edits
}
