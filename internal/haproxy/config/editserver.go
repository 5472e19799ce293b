package config

import (
	"slices"

	"fairway/internal/haproxy/syntax"
	"fairway/internal/source"
)

// AddServerOption gives the servers more options: on the backend's default-server line if it
// governs just these servers, and else on each server's line.
func AddServerOption(servers []*Server, words string) []source.Edit {
	var edits []source.Edit
	for _, group := range byProxy(servers) {
		p := group[0].Proxy
		if len(group) == len(p.Servers) {
			defaults := p.Servers[0].Defaults
			if n := len(defaults); n > 0 && p.Owns(defaults[n-1].At()) && !p.Section.undecided(defaults[n-1]) {
				edits = append(edits, AppendWords(defaults[n-1], words)...)
				continue
			}
		}
		for _, s := range group {
			edits = append(edits, AppendWords(s.Line, words)...)
		}
	}
	return edits
}

// SetServerOption rewrites an option where the backend sets it for these servers alone, and adds
// it for the others. It leaves defaults sections alone, since other backends inherit those.
func SetServerOption(servers []*Server, where func(*Server) source.Span, words string) []source.Edit {
	var edits []source.Edit
	var lacking []*Server
	shared := sharedWithOthers(servers, where)
	for _, s := range servers {
		if at := where(s); s.Proxy.Owns(at) && !shared[at] {
			edits = append(edits, Replace(at, words)...)
		} else {
			lacking = append(lacking, s)
		}
	}
	return append(edits, AddServerOption(lacking, words)...)
}

// UnsetServerOption removes a flag from the servers, or negates it where a defaults section sets
// it or other servers share it.
func UnsetServerOption(servers []*Server, where func(*Server) source.Span) []source.Edit {
	var edits []source.Edit
	for _, group := range byProxy(servers) {
		whole := len(group) == len(group[0].Proxy.Servers)
		for _, s := range group {
			flag := where(s).Text()
			if flag == "" {
				continue
			}
			remains := false
			// The flag may be given more than once, and then an earlier one would take over.
			for _, line := range append(slices.Clip(s.Defaults), s.Line) {
				for _, at := range flagsOn(line, flag) {
					if line == s.Line || whole && s.Proxy.Owns(at) {
						edits = append(edits, DeleteWords(at)...)
					} else {
						remains = true
					}
				}
			}
			if remains {
				edits = append(edits, AppendWords(s.Line, negation(flag))...)
			}
		}
	}
	return edits
}

func negation(flag string) string {
	if flag == "disabled" {
		return "enabled"
	}
	return "no-" + flag
}

// flagsOn finds an option on a server, server-template or default-server line, with its value if it has one.
func flagsOn(line *syntax.Line, written string) []source.Span {
	if line == nil {
		return nil
	}
	var found []source.Span
	for i := firstOption(line); i < len(line.Words); i++ {
		at := line.Words[i].Span
		if TakesValue(line.Word(i)) && i+1 < len(line.Words) {
			i++
			at = at.To(line.Words[i].Span)
		}
		if at.Text() == written {
			found = append(found, at)
		}
	}
	return found
}

func firstOption(line *syntax.Line) int {
	switch line.Word(0) {
	case "default-server":
		return 1
	case "server-template":
		return 4
	}
	return 3
}

func byProxy(servers []*Server) [][]*Server {
	var groups [][]*Server
	places := map[*Proxy]int{}
	for _, s := range servers {
		if _, seen := places[s.Proxy]; !seen {
			places[s.Proxy] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[s.Proxy]] = append(groups[places[s.Proxy]], s)
	}
	return groups
}

// sharedWithOthers marks the places from which the backends' other servers get the option.
func sharedWithOthers(servers []*Server, where func(*Server) source.Span) map[source.Span]bool {
	chosen := map[*syntax.Line]bool{}
	for _, s := range servers {
		chosen[s.Line] = true
	}
	shared := map[source.Span]bool{}
	for _, group := range byProxy(servers) {
		for _, s := range group[0].Proxy.Servers {
			if !chosen[s.Line] {
				shared[where(s)] = true
			}
		}
	}
	return shared
}
