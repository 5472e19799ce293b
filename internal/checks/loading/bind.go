package loading

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
)

// listener is a bind line with its frontend. It is zero where no file has the line.
type listener struct {
	frontend *model.Frontend
	config.Bind
}

func listeners(site *model.Site) []listener {
	var all []listener
	for _, f := range site.Frontends {
		for _, bind := range f.Binds {
			if !bind.Address.Unknown && bind.Address.Port > 0 {
				all = append(all, listener{f, bind})
			}
		}
	}
	return all
}

func splitLogged(address string) (host string, port int) {
	i := strings.LastIndexByte(address, ':')
	port, _ = strconv.Atoi(address[i+1:])
	host = strings.Trim(address[:max(i, 0)], "[]")
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		host = ""
	}
	return host, port
}

// listenerAt finds the bind line for an address. It goes by the address and not by the line that
// an alert names, since the file may have changed since.
func listenerAt(site *model.Site, host string, port int) (listener, bool) {
	all := listeners(site)
	i := slices.IndexFunc(all, func(l listener) bool {
		_, literal := l.Address.IP()
		return l.Address.Covers(port) && (l.Address.Host == host || !literal && l.Address.Host != "")
	})
	if i < 0 {
		return listener{}, false
	}
	return all[i], true
}

// failedBinds starts a finding for each address that HAProxy's last attempt could not bind in this way.
func failedBinds(site *model.Site, fault logs.Fault, finish func(f check.Finding, l listener, host string, port int) check.Finding) []check.Finding {
	var found []check.Finding
	seen := map[string]int{}
	for _, alert := range site.Life.Alerts {
		if alert.Kind != logs.BindFailed || alert.Fault != fault {
			continue
		}
		if i, again := seen[alert.Address]; again {
			found[i].Quote(alert.Cite)
			continue
		}
		host, port := splitLogged(alert.Address)
		l, known := listenerAt(site, host, port)
		if port == 0 || !known && len(listeners(site)) > 0 && len(site.Config.Gaps) == 0 && !site.Config.Fragment() {
			continue
		}
		f := bindFinding(l, alert.Proxy)
		f.Quote(alert.Cite)
		seen[alert.Address], found = len(found), append(found, finish(f, l, host, port))
	}
	return found
}

func bindFinding(l listener, proxy string) check.Finding {
	if l.frontend != nil {
		proxy = l.frontend.Name
	}
	f := check.Finding{Subject: "frontend " + proxy, Faults: noListenerFaults()}
	f.Rate(check.Error, check.Observed)
	f.Point(l.Line.At())
	return f
}

func showAddress(host string, port int) string {
	if host == "" {
		return "port " + strconv.Itoa(port)
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// reported reports whether one of the findings is about this listener.
func reported(found []check.Finding, l listener) bool {
	return slices.ContainsFunc(found, func(f check.Finding) bool { return f.At == l.Line.At() })
}
