package traffic

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"

	"fairway/internal/check"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
	"fairway/internal/phrase"
)

func certLacksAddress() check.Check {
	return check.Check{ID: wrongNameID, Kubernetes: true, Needs: []check.Need{check.Probes}, Run: nameNotInCertificate}
}

func nameNotInCertificate(site *model.Site) []check.Finding {
	f := check.Finding{Faults: []logs.Fault{logs.WrongName}}
	if c := site.Complaint(logs.WrongName); c != nil {
		host, _, _ := net.SplitHostPort(c.Address)
		f.Rate(check.Error, check.Observed)
		f.Quote(c.Cite)
		return []check.Finding{explainWrongName(f, cmp.Or(c.Wanted, host, "the endpoint's name"), c.Names)}
	}
	for _, front := range site.Frontends {
		for _, probe := range front.Probes {
			ip, _ := netip.ParseAddr(probe.Name)
			if probe.Identity != nil || probe.Name == "" || ip.IsLoopback() {
				continue
			}
			for _, s := range serversBehind(front) {
				if s.Probe != nil && s.Probe.Certificate != nil && !carries(s.Probe.Certificate.Names, probe.Name) {
					f.Rate(check.Warning, check.Risk)
					f.Quote(s.ProbeCite("its certificate is for " + strings.Join(s.Probe.Certificate.Names, ", ")))
					f = explainWrongName(f, probe.Name, s.Probe.Certificate.Names)
					f.Cause += " Clients that use a name from that list are not affected."
					return []check.Finding{f}
				}
			}
		}
	}
	return nil
}

func serversBehind(front *model.Frontend) []*model.Server {
	var servers []*model.Server
	for _, b := range front.Backends {
		if b.API != "" && b.PassesThrough() {
			servers = append(servers, b.InUse()...)
		}
	}
	return servers
}

func carries(names []string, wanted string) bool {
	_, domain, _ := strings.Cut(wanted, ".")
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) || name == "*."+domain })
}

func explainWrongName(f check.Finding, wanted string, names []string) check.Finding {
	f.Subject = "certificate " + wanted
	f.Title = "The API server's certificate does not list " + wanted + ", the address that clients use"
	f.Cause = "HAProxy passes TLS through and is not at fault: clients see the API server's own certificate."
	if len(names) > 0 {
		f.Cause += " That is valid for " + phrase.List(names) + "."
	}
	f.Fix = check.Fix{
		Summary: "Add " + wanted + " to the certificate's SANs (apiServer.certSANs for kubeadm, --tls-san for k3s and RKE2), and reissue it on every control-plane node. " +
			"Until then a client can name a SAN that it has:",
		Commands: []string{"kubectl --tls-server-name kubernetes get nodes"},
	}
	if len(names) > 0 && !slices.Contains(names, "kubernetes") && !strings.HasPrefix(names[0], "*") {
		f.Fix.Commands[0] = "kubectl --tls-server-name " + phrase.ShellWord(names[0]) + " get nodes"
	}
	return f
}
