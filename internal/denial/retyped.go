package denial

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"fairway/internal/policy/traffic"
)

var cannotConnect = regexp.MustCompile(`((?:^|\s)[a-z0-9-]+/[a-z0-9-]+) (?:cannot|can't|can’t|can no longer|is unable to|fails to) (?:connect to|reach) `)

// readRetyped reads a person's account: "DENIED egress from pod A to B:PORT", "dropped A -> B port PORT"
// or "A cannot reach B on PORT". No program writes these, so they are told by their key words.
func readRetyped(text, lower string) (Observation, bool) {
	kind := Denied
	// A program says "cannot connect to" as well, after some word that is no pod, so here the namespace must be given.
	if containsAny(lower, "can", "unable to", "fails to") {
		lower = cannotConnect.ReplaceAllString(lower, "$1 cannot reach ")
	}
	if !containsAny(lower, "denied", "deny ", "denies", "dropped", "drops ", "drop ", "blocked", "blocks ") {
		kind = Timeout
		if !containsAny(lower, "cannot reach", "can't reach", "can not reach", "no longer reach") {
			return Observation{}, false
		}
	}
	if containsAny(lower, "permission denied", "access denied", "avc:", "not denied", "not blocked", "not dropped") {
		return Observation{}, false
	}
	all := slices.DeleteFunc(words(strings.ReplaceAll(lower, "→", "->")), func(word string) bool {
		return slices.Contains([]string{"the", "pod", "pods", "service", "svc", "deployment", "ip", "address", "can", "no", "not", "t", "longer", "cannot"}, word)
	})
	o := Observation{Kind: kind, Packet: traffic.Packet{Protocol: traffic.TCP}}
	var to End
	for i := 1; i < len(all); i++ {
		switch word, previous := all[i], all[i-1]; {
		case (previous == "from" || previous == "src" || previous == "source") && o.From.Name == "":
			o.From, _ = namedEnd(all[i:])
		case slices.Contains([]string{"to", "->", "reach", "dst", "dest", "destination"}, previous) && to.Name == "":
			if to, o.Packet.Port = namedEnd(all[i:]); i > 1 && (previous == "->" || previous == "reach") && o.From.Name == "" {
				o.From, _ = namedEnd(all[i-2 : i-1])
			}
		case to.Name != "" && slices.Contains([]string{"port", "on", "tcp", "udp", "dport"}, previous):
			o.Packet.Port = cmp.Or(o.Packet.Port, portOf(strings.TrimPrefix(strings.TrimPrefix(word, "tcp/"), "udp/")))
		}
	}
	if slices.ContainsFunc(all, func(word string) bool { return word == "udp" || containsAny(word, "/udp", "udp/") }) ||
		o.Packet.Port == dnsPort && !strings.Contains(text, "TCP") && !strings.Contains(text, "tcp") {
		o.Packet.Protocol = traffic.UDP
	}
	// Plain prose has a "from" and a "to" as well.
	precise := o.Packet.Port != 0 || o.From.Namespace != "" || to.Namespace != ""
	if o.To = []End{to}; o.From.Name == "" || to.Name == "" || !precise {
		return Observation{}, false
	}
	return o, true
}

// namedEnd reads "NAMESPACE/NAME", "NAME in namespace NAMESPACE" or a host, each with or without a port.
func namedEnd(all []string) (End, uint16) {
	word := strings.TrimSuffix(strings.TrimSuffix(all[0], "/tcp"), "/udp")
	if scheme, rest, isURL := strings.Cut(word, "://"); isURL {
		var t target
		if t.addURL(scheme, rest); t.named() {
			return t.ends()[0], t.port
		}
	}
	for _, kind := range []string{"svc/", "service/", "pod/", "deploy/", "deployment/"} {
		word = strings.TrimPrefix(word, kind)
	}
	var end End
	if namespace, name, qualified := strings.Cut(word, "/"); qualified && isName(namespace) {
		end.Namespace, word = namespace, name
	} else if len(all) > 3 && all[1] == "in" && (all[2] == "namespace" || all[2] == "ns") {
		end.Namespace = all[3]
	}
	var port uint16
	end.Name, port = hostPort(word)
	return end, port
}
