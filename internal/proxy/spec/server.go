package spec

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"fairway/internal/haproxy/config"
)

func (v *verdict) servers(p *config.Proxy) []*Server {
	var servers []*Server
	var given []int
	names, ids := map[string]bool{}, map[int]bool{}
	for _, of := range p.Servers {
		if of.FromTemplate {
			continue
		}
		s := v.server(of)
		switch {
		case !plainName.MatchString(s.Name):
			v.refuse(of.Line.At(), "a server needs a name made of letters, digits and the signs - _ . :")
		case names[s.Name]:
			v.refuse(of.Line.At(), "this backend already has a server %s. Rename one of them", shown(s.Name))
		case s.ID != 0 && ids[s.ID]:
			v.refuse(of.Line.At(), "another server of this backend has the same id. Change one of them")
		}
		names[s.Name], ids[s.ID] = true, true
		servers, given = append(servers, s), append(given, s.ID)
	}
	for i, id := range numbered(given, 1) {
		servers[i].ID = id
	}
	return servers
}

// serverOptions returns the options in force, those of default-server first.
func (v *verdict) serverOptions(of *config.Server) []setting {
	var all []setting
	for _, line := range of.Defaults {
		all = append(all, v.options(v.subset.server, line, 1, config.TakesValue)...)
	}
	all = append(all, v.options(v.subset.server, of.Line, 3, config.TakesValue)...)
	var inForce []setting
	undone := map[string]bool{}
	for _, o := range slices.Backward(all) {
		if name, negates := strings.CutPrefix(o.name, "no-"); negates {
			undone[name] = true
		} else if !undone[name] {
			inForce = append(inForce, o)
		}
	}
	slices.Reverse(inForce)
	return inForce
}

func (v *verdict) server(of *config.Server) *Server {
	s := &Server{
		Name: of.Name, Weight: 1, Backup: of.Backup.Value, Disabled: of.Disabled.Value, SendProxy: of.SendProxy.Value,
		Resolver: Resolver{Every: 10 * time.Second},
	}
	s.Host, s.Port = v.serverAddress(of.Address)
	options := v.serverOptions(of)
	minConn := 0
	for _, o := range options {
		v.apply(o.keyword, o.at)
		switch o.name {
		case "id":
			s.ID = v.number(o, 1, unbounded)
		case "weight":
			s.Weight = v.number(o, 0, 256)
		case "slowstart":
			s.SlowStart = v.duration(o)
		case "minconn":
			minConn = v.number(o, 0, unbounded)
		case "maxconn":
			s.MaxConn = v.number(o, 0, unbounded)
		case "maxqueue":
			s.MaxQueue = v.number(o, 0, unbounded)
		case "resolve-prefer":
			s.Resolver.PreferIPv6 = v.choice(o, "ipv4", "ipv6") == 1
		case "init-addr":
			s.Resolver.Fallback = v.initAddr(o)
		}
	}
	s.MaxConn = max(s.MaxConn, minConn)
	if _, literal := of.Address.IP(); !literal && of.Resolvers.IsSet() {
		v.resolver(&s.Resolver, of.Resolvers)
	}
	if check := v.check(of, options); of.Check.Value {
		s.Check = check
	}
	return s
}

func (v *verdict) serverAddress(a config.Address) (string, uint16) {
	host, port := splitAddress(a.Text)
	switch {
	case a.Path != "":
		v.refuse(a.At, "serve connects only to TCP addresses. Write HOST:PORT, or leave this proxy to HAProxy")
	case a.Host == "":
		v.refuse(a.At, "the server has no address of its own, and serve does not forward to the one that the client asked for. Write HOST:PORT")
	case !validHost(host):
		v.refuse(a.At, "this is neither an IP address nor a host name. Write the server as NAME HOST:PORT")
	case port != "" && port != "0" && portNumber(port) == 0:
		v.refuse(a.At, "a server's port must be a number from 1 to 65535, with no sign. Leave it out to use the port that the client connected to")
	}
	return host, portNumber(port)
}

func (v *verdict) check(of *config.Server, options []setting) *Check {
	c := &Check{Of: of, Inter: 2 * time.Second, Fall: 3, Rise: 2}
	observed, limit, onError := false, 10, "fail-check"
	for _, o := range options {
		switch o.name {
		case "inter":
			c.Inter = v.interval(o)
		case "fastinter":
			c.FastInter = v.interval(o)
		case "downinter":
			c.DownInter = v.interval(o)
		case "fall":
			c.Fall = v.number(o, 1, unbounded)
		case "rise":
			c.Rise = v.number(o, 1, unbounded)
		case "port":
			v.number(o, 1, 65535)
		case "verify":
			v.choice(o, "none", "required")
		case "on-marked-down":
			v.choice(o, "shutdown-sessions")
			c.ShutdownSessions = true
		case "observe":
			observed = v.choice(o, "none", "layer4") == 1
		case "error-limit":
			limit = v.number(o, 1, unbounded)
		case "on-error":
			v.choice(o, "fastinter", "fail-check", "sudden-death", "mark-down")
			onError = o.value
		}
	}
	c.FastInter, c.DownInter = cmp.Or(c.FastInter, c.Inter), cmp.Or(c.DownInter, c.Inter)
	if observed {
		c.ErrorLimit, c.OnError = limit, onError
	}
	if _, port := splitAddress(of.Address.Text); of.Check.Value && of.Address.Path == "" && port == "" && of.Plan().Port == 0 {
		v.refuse(of.Line.At(), "the check has no port to go to. Add one to the address, or write `port`")
	}
	return c
}

func (v *verdict) initAddr(o setting) netip.Addr {
	for method := range strings.SplitSeq(o.value, ",") {
		if ip, err := netip.ParseAddr(method); err == nil {
			return ip
		}
		if method != "last" && method != "libc" && method != "none" {
			v.refuse(o.at, "`init-addr` takes last, libc, none and an IP address, with commas between")
		}
	}
	return netip.Addr{}
}

func (v *verdict) resolver(r *Resolver, name config.Setting[string]) {
	section := v.resolvers[name.Value]
	if section == nil {
		// HAProxy makes this one by itself, from resolv.conf.
		if name.Value != "default" {
			v.refuse(name.At, "there is no resolvers section of this name. Add it, or remove the option to use the system's resolver")
		}
		return
	}
	v.header(section)
	for _, line := range section.Lines {
		switch k, _, _ := v.directive(v.subset.resolvers, line); k.name {
		case "hold valid":
			r.Every = cmp.Or(v.duration(settingOf(k, line)), r.Every)
		case "nameserver":
			host, port := splitAddress(line.Word(2))
			ip, err := netip.ParseAddr(host)
			number := portNumber(cmp.Or(port, "53"))
			if err != nil || number == 0 {
				v.refuse(line.At(), "`nameserver` needs a name and then IP:PORT. Write its address, or use `parse-resolv-conf`")
			}
			r.Nameservers = append(r.Nameservers, netip.AddrPortFrom(ip, number))
		}
	}
	if line := section.Find("parse-resolv-conf"); line != nil && len(r.Nameservers) > 0 {
		v.warn(line.At(), "`parse-resolv-conf` has no effect beside `nameserver` lines: serve asks only those")
	}
}
