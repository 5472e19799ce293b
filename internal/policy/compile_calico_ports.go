package policy

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fairway/internal/kube"
	"fairway/internal/policy/traffic"
)

var portName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)

// The ports from which Linux clients connect by default.
const (
	firstEphemeral = 32768
	lastEphemeral  = 60999
)

func (k *compiler) protocol(v kube.Value) traffic.Protocol {
	protocol, valid := traffic.ParseProtocol(v.Text())
	if v.IsSet() && !valid {
		k.invalid(v, "the protocol must be TCP, UDP, ICMP, ICMPv6, SCTP or UDPLite, in just that case, or a number from 1 to 255")
	}
	return protocol
}

// calicoTraffic sets the packets that a rule matches, and returns its protocol, or 0.
func (k *compiler) calicoTraffic(v kube.Value, r *Rule) traffic.Protocol {
	protocol := k.protocol(v.Get("protocol"))
	if r.Within = traffic.All(); protocol != 0 {
		r.Within = traffic.Whole(protocol)
	}
	if not := k.protocol(v.Get("notProtocol")); not != 0 {
		r.Within = r.Within.Minus(traffic.Whole(not))
	}
	if icmp := v.Get("icmp"); icmp.IsSet() {
		r.Within = r.Within.And(k.icmp(icmp, protocol))
	}
	if icmp := v.Get("notICMP"); icmp.Get("type").IsSet() {
		r.Within = r.Within.Minus(k.icmp(icmp, protocol))
	}
	destination := v.Get("destination")
	notNumbered, notNamed := k.calicoPorts(destination.Get("notPorts"), protocol)
	r.Within, r.NotNamed = r.Within.Minus(notNumbered), notNamed
	r.Numbered = r.Within
	if numbered, named := k.calicoPorts(destination.Get("ports"), protocol); len(numbered)+len(named) > 0 {
		r.Numbered, r.Named = numbered.And(r.Within), named
	}
	if r.Destination.Service != "" && len(destination.Get("ports").Items())+len(destination.Get("notPorts").Items()) > 0 {
		k.invalid(destination.Get("services"), "services may not stand beside ports in a destination")
	}
	if v.Get("http").IsSet() && protocol != 0 && protocol != traffic.TCP {
		k.invalid(v.Get("http"), "http needs the protocol TCP")
	}
	k.sourcePorts(v.Get("source"), protocol, r)
	return protocol
}

func (k *compiler) calicoPorts(list kube.Value, protocol traffic.Protocol) (traffic.Set, []NamedPort) {
	var numbered []traffic.Set
	var named []NamedPort
	for _, item := range k.list(list) {
		first, last, _ := strings.Cut(item.Text(), ":")
		low, lowErr := strconv.Atoi(first)
		high, highErr := strconv.Atoi(cmp.Or(last, first))
		switch {
		case lowErr == nil && highErr == nil:
			numbered = append(numbered, k.portRange(item, protocol, low, high))
		case portName.MatchString(item.Text()):
			named = append(named, NamedPort{item.Text(), protocol})
		default:
			k.invalid(item, `a port is a number, a range such as "80:90", or a name`)
		}
	}
	namesAlone := len(numbered) == 0 && protocol == 0 && !k.cluster.Version.before(withCNP)
	if len(numbered)+len(named) > 0 && !protocol.HasPorts() && !namesAlone {
		k.invalid(list, "ports need a protocol of TCP, UDP or SCTP")
	}
	return traffic.Union(numbered...), named
}

// sourcePorts judges a test of the client's own port, which is picked at random.
func (k *compiler) sourcePorts(side kube.Value, protocol traffic.Protocol, r *Rule) {
	numbered, named := k.calicoPorts(side.Get("ports"), protocol)
	notNumbered, _ := k.calicoPorts(side.Get("notPorts"), protocol)
	ephemeral := traffic.Ports(protocol, firstEphemeral, lastEphemeral)
	matching := ephemeral.Minus(notNumbered)
	if len(numbered)+len(named) > 0 {
		matching = matching.And(numbered)
	}
	switch r.SourcePorts = len(numbered)+len(named)+len(notNumbered) > 0; {
	case len(matching) == 0:
		r.Skips = [2]bool{true, true}
	case !slices.Equal(matching, ephemeral):
		r.Doubt = "source.ports tests the client's own port, which is picked at random"
	}
}

func (k *compiler) icmp(v kube.Value, protocol traffic.Protocol) traffic.Set {
	const maxType, maxCode = 254, 255
	k.fields(v, "type", "code")
	kind, typed := v.Get("type").Int()
	code, coded := v.Get("code").Int()
	switch {
	case !protocol.IsICMP() || coded && !typed || kind < 0 || kind > maxType || code < 0 || code > maxCode:
		k.invalid(v, "icmp needs the protocol ICMP or ICMPv6, a type up to 254, and no code without a type")
		return nil
	case coded:
		return traffic.Ports(protocol, uint16(kind<<8|code), uint16(kind<<8|code))
	case typed:
		return traffic.Ports(protocol, uint16(kind<<8), uint16(kind<<8|maxCode))
	}
	return traffic.Whole(protocol)
}

func (k *compiler) calicoFamily(v kube.Value, r *Rule, protocol traffic.Protocol) {
	var named [2]bool
	version := v.Get("ipVersion")
	if d := slices.Index([]string{"4", "6"}, version.Text()); d >= 0 {
		named[d] = true
	} else if version.IsSet() {
		k.invalid(version, "ipVersion must be 4 or 6")
	}
	// Only the names imply a family, and not the numbers.
	if protocol.IsICMP() && v.Get("protocol").Text() == protocol.String() {
		named[IPv4], named[IPv6] = named[IPv4] || protocol == traffic.ICMP, named[IPv6] || protocol == traffic.ICMPv6
	}
	for _, nets := range []*Nets{r.Source.Nets, r.Source.NotNets, r.Destination.Nets, r.Destination.NotNets} {
		for i := 0; nets != nil && i < len(nets.Prefixes); i++ {
			named[FamilyOf(nets.Prefixes[i].Addr())] = true
		}
	}
	// Felix takes a stored rule with both, and splits it by family.
	if named[IPv4] && named[IPv6] && k.policy.Group == kube.Calico {
		k.invalid(v, "one rule may not mix IPv4 and IPv6, in its nets, ipVersion or ICMP protocol")
	}
	r.skipOtherFamily()
	r.Skips[IPv4] = r.Skips[IPv4] || version.Text() == "6" || !version.IsSet() && v.Get("protocol").Text() == "ICMPv6"
	r.Skips[IPv6] = r.Skips[IPv6] || version.Text() == "4" || !version.IsSet() && v.Get("protocol").Text() == "ICMP"
	for _, nets := range []*Nets{r.Source.NotNets, r.Destination.NotNets} {
		if nets != nil && slices.ContainsFunc(nets.Prefixes, func(p netip.Prefix) bool { return p.Bits() == 0 }) {
			r.Skips = [2]bool{true, true}
		}
	}
}
