package traffic

import (
	"time"

	"fairway/internal/check"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
	"fairway/internal/phrase"
)

// renewWithin is how soon an expiry must be to be worth a warning.
const renewWithin = 30 * 24 * time.Hour

func certExpired() check.Check {
	return check.Check{
		ID: "cert-expired", Kubernetes: true, Needs: []check.Need{check.Probes},
		Explains: []string{"check-verify-fails", "server-failing", "no-server-left"}, Run: expiries,
	}
}

func expiries(site *model.Site) []check.Finding {
	f := check.Finding{Subject: "certificate kube-apiserver", Faults: []logs.Fault{logs.Expired}}
	f.Fix = check.Fix{
		Summary:  "Renew it on each control-plane node, and restart the API server there. If the dates look right, check the clocks.",
		Commands: []string{"kubeadm certs check-expiration", "kubeadm certs renew all"},
	}
	var invalid, soon []string
	var left time.Duration
	for _, b := range site.APIBackends() {
		for _, s := range b.InUse() {
			if s.Probe == nil || s.Probe.Certificate == nil || b.IsLastResort {
				continue
			}
			cert, now := s.Probe.Certificate, site.Probes.Time
			switch {
			case now.After(cert.NotAfter) || now.Before(cert.NotBefore):
				invalid = append(invalid, s.Name)
			case cert.NotAfter.Sub(now) < renewWithin:
				if soon = append(soon, s.Name); left == 0 || cert.NotAfter.Sub(now) < left {
					left = cert.NotAfter.Sub(now)
				}
			default:
				continue
			}
			f.Quote(s.ProbeCite("its certificate is valid from " + cert.NotBefore.UTC().Format(time.DateTime) + " to " + cert.NotAfter.UTC().Format(time.DateTime) + " UTC"))
		}
	}
	f.Rate(check.Error, check.Observed)
	f.Cause = "Clients refuse it. HAProxy passes TLS through and is not at fault; a check with verify none does not notice."
	switch complained := f.QuoteComplaint(site); {
	case len(invalid) > 0:
		f.Title = "The certificate of " + phrase.List(invalid) + " has expired, or is not yet valid"
	case complained:
		f.Title = "The endpoint's certificate has expired, or is not yet valid"
		if bind := ownCertificate(site); bind != nil {
			f.Point(bind.Line.At())
			f.Cause = "HAProxy ends TLS, so clients see the certificate that its bind line names."
			f.Fix = check.Fix{Summary: "Replace that certificate and reload HAProxy. If its dates look right, check the clocks."}
		}
		softenIfRetried(site, &f)
	case len(soon) > 0:
		f.Rate(check.Warning, check.Risk)
		f.Title = "The certificate of " + phrase.List(soon) + " expires in " + phrase.Duration(left)
		f.Cause = "From then on every client refuses it."
	default:
		return nil
	}
	return []check.Finding{f}
}
