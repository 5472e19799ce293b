package traffic

import (
	"slices"
	"strings"

	"fairway/internal/check"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
)

func clientsFailing() check.Check { return check.Check{ID: "clients-failing", Run: complaints} }

// wording gives what a fault looks like to a client, and what usually lies behind it.
func wording(fault logs.Fault) (sees, usually string) {
	switch fault {
	case logs.Closed:
		return "EOF", "The balancer accepted the connection and closed it: it has no server, or the one that it chose refused."
	case logs.StreamCut:
		return "a connection that breaks midway", "An idle timeout, a server that went away, or a restart of the balancer ends open streams."
	case logs.Refused:
		return "connection refused", "Nothing listens at that address: HAProxy is not running there, or listens on another address or port."
	case logs.Unreachable:
		return "no connection at all", "Packets do not arrive: no node holds the virtual IP, or a firewall drops them."
	case logs.NoSuchHost:
		return "a name that does not resolve", "The fault is in DNS or in the kubeconfig, before HAProxy."
	case logs.HandshakeTimeout:
		return "a TLS handshake timeout", "The connection reached a server that is hung or drops packets, or waits behind a maxconn."
	case logs.ConnectWait:
		return "a timeout while connecting", "An accept queue has stalled, at the balancer or at a server."
	case logs.HeaderTimeout:
		return "a timeout while awaiting the answer", "The request reached an API server, which is overloaded or waiting for etcd."
	case logs.PlainAnswer:
		return "a plain HTTP answer to their TLS", "The proxy is in mode http, or wraps TLS a second time."
	case logs.WrongName:
		return "a certificate for another name", "The certificate lacks the endpoint's name, or another backend answered."
	case logs.Expired:
		return "an expired certificate", "The certificate has expired, or a clock is wrong."
	case logs.UnknownCA:
		return "a certificate from an unknown CA", "The kubeconfig is for another cluster, one server has other certificates, or something else answered."
	case logs.Anonymous:
		return "Forbidden", "The request got through without the client's identity, or that identity lacks the right."
	case logs.Unauthorized:
		return "Unauthorized", "The request got through, and the API server does not accept the client's credentials. They may have expired."
	}
	return "an error status", "A proxy in mode http has no server or sends plain text to a TLS port, or the API server is overloaded."
}

func complaints(site *model.Site) []check.Finding {
	somethingRecovered := slices.ContainsFunc(site.Backends, func(b *model.Backend) bool {
		return len(b.Where((*model.Server).Recovered)) > 0
	})
	var found []check.Finding
	for _, c := range site.Complaints {
		if c.Fault == model.NoKubeconfig {
			found = append(found, noKubeconfig(c))
			continue
		}
		sees, usually := wording(c.Fault)
		f := check.Finding{Subject: "clients " + string(c.Fault), Complaint: c.Fault}
		f.Rate(check.Error, check.Observed)
		f.Quote(c.Cite)
		f.Title = "Clients get " + sees
		f.Cause = "The evidence does not show why. " + usually
		f.Fix = check.Fix{Summary: "Run fairway doctor on the balancer's host, or pass its haproxy.cfg and log with --probe."}
		if site.Host != nil || site.Probed() {
			f.Fix.Summary = "Run the failing command with -v=6, to see which address it dials and how far it gets."
		}
		probed := strings.HasPrefix(c.Cite.File, "probe ")
		gotThrough := slices.Contains([]logs.Fault{logs.StreamCut, logs.Anonymous, logs.Unauthorized}, c.Fault)
		if c.Over || !probed && (c.LaterWorked || somethingRecovered) {
			f.Severity, f.Title = check.Warning, "Clients got "+sees
		} else if gotThrough && !probed {
			f.Severity = check.Warning
		}
		if !c.Over {
			suspectFrontend(site, c, &f)
		}
		found = append(found, f)
	}
	return found
}

func noKubeconfig(c model.Complaint) check.Finding {
	f := check.Finding{Subject: "clients " + string(c.Fault)}
	f.Rate(check.Warning, check.Observed)
	f.Quote(c.Cite)
	f.Title = "kubectl has no kubeconfig, so it never tried HAProxy"
	f.Cause = "It dials localhost:8080 when it finds no kubeconfig, or no current context in it. That is common under sudo and on a new node."
	f.Fix = check.Fix{
		Summary:  "Set KUBECONFIG, or put the file at ~/.kube/config. Under kubeadm it is /etc/kubernetes/admin.conf on a control-plane node.",
		Commands: []string{"kubectl config current-context"},
	}
	return f
}
