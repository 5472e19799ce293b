package spec

import (
	"cmp"
	"slices"
	"strings"

	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/syntax"
)

const metricsPath = "/metrics"

// isPage reports whether a proxy can only answer HTTP by itself.
func isPage(p *config.Proxy) bool {
	return p.Mode.Value == "http" && len(p.Servers) == 0 && len(p.Routes) == 0 && (!p.IsFrontend || !p.DefaultBackend.IsSet())
}

// pageBehind returns the frontend's one backend, if that is only a page.
func (c *compiler) pageBehind(p *config.Proxy) *config.Proxy {
	b := c.backends[p.DefaultBackend.Value]
	if b == nil || !isPage(b) || b.Disabled.Value || len(p.Routes) > 0 || len(p.Servers) > 0 {
		return nil
	}
	// A listen section's backend half is of no use to anyone else.
	if b.IsFrontend || !b.Stats.Enabled.IsSet() && b.Section.Find("http-request", "use-service") == nil {
		return nil
	}
	return b
}

// page compiles a frontend that speaks HTTP. Its connection rules come first among the page's own.
func (r *ruleReader) page(behind *config.Proxy, connectionRules []Rule) *Page {
	p := r.proxy
	if behind == nil && !isPage(p) {
		r.refuse(p.Mode.At, "%s %s proxies in mode http, which serve never does. To pass connections through as they are, write `mode tcp` in it and in its backends", p.Section.Kind, shown(p.Name))
		return nil
	}
	page := &Page{Access: inTurn(connectionRules, r.blindRules("tcp-request content"))}
	if p.Mode.Value == "http" {
		r.fill(page)
	}
	if behind != nil {
		r.needs = append(r.needs, behind)
		back := r.newRuleReader(behind, r.verdict.statements(behind, backSide))
		page.Access = inTurn(page.Access, back.blindRules("tcp-request content"))
		back.fill(page)
	}
	if page.MetricsURI == "" && page.StatsURI != "" && page.StatsURI != metricsPath && page.MonitorURI != metricsPath && len(page.Auth) == 0 {
		page.MetricsURI = metricsPath
	}
	if page.StatsURI+page.MonitorURI+page.MetricsURI == "" && len(r.refusals) == 0 {
		r.warn(p.Section.At(), "%s has no backend and no page, so it serves nothing. Add `stats enable`, or remove it", shown(p.Name))
	}
	return page
}

// fill adds what one proxy in mode http serves.
func (r *ruleReader) fill(page *Page) {
	r.blind = true
	var access []Rule
	for _, s := range r.statements {
		if s.treatment == httpOnly || s.name == "stats admin" {
			r.apply(s.keyword, s.at)
		}
		switch s.name {
		case "monitor-uri":
			if r.proxy.IsFrontend {
				page.MonitorURI = r.text(s.setting)
			}
		case "monitor fail":
			page.MonitorFail = append(page.MonitorFail, r.condition(s.line, 2))
		case "http-request use-service":
			r.metrics(page, s)
		case "http-request allow", "http-request deny":
			i := 2
			if s.line.Word(i) == "deny_status" {
				i += 2
			}
			access = append(access, Rule{Reject: s.name == "http-request deny", If: r.condition(s.line, i)})
			if page.MetricsURI != "" && s.name == "http-request deny" {
				r.warn(s.at, "serve applies this rule to the metrics too, although `use-service` comes first")
			}
			if s.name == "http-request deny" && slices.ContainsFunc(r.statements, func(s statement) bool { return s.name == "monitor-uri" }) {
				r.warn(s.at, "serve applies this rule to `monitor-uri` too, which HAProxy answers first. Let the monitors through")
			}
		}
	}
	page.Access = inTurn(page.Access, access)
	r.stats(page)
}

// stats reads the stats lines. Those of one section replace all that it inherits.
func (r *ruleReader) stats(page *Page) {
	lines := slices.DeleteFunc(slices.Clone(r.statements), func(s statement) bool { return !strings.HasPrefix(s.name, "stats ") })
	if len(lines) == 0 {
		return
	}
	last := lines[len(lines)-1]
	if page.StatsURI != "" {
		if r.proxy.Owns(last.at) {
			r.refuse(last.at, "the frontend has a stats page too, and serve has one for each frontend. Remove one of them")
		}
		return
	}
	for _, s := range lines {
		if s.section != last.section {
			continue
		}
		switch s.name {
		case "stats uri":
			page.StatsURI = r.text(s.setting)
		case "stats realm":
			page.Realm = r.text(s.setting)
		case "stats auth":
			page.Auth = append(page.Auth, r.text(s.setting))
		case "stats refresh":
			// This is the one time that is in seconds unless it has a unit.
			if strings.Trim(s.value, "0123456789") == "" {
				s.value += "s"
			}
			page.Refresh = r.duration(s.setting)
		}
	}
	page.StatsURI = cmp.Or(page.StatsURI, config.StatsPage{}.Path())
}

func (r *ruleReader) metrics(page *Page, s statement) {
	path := metricsPath
	if len(s.line.Words) > 3 {
		path = r.onePath(s.line)
	}
	switch {
	case s.value != "prometheus-exporter":
		r.refuse(s.at, "serve's one service is `prometheus-exporter`. %s", removeOrLeave)
	case path == "" || page.MetricsURI != "" && page.MetricsURI != path:
		r.refuse(s.at, "serve has its metrics at one path. Write `if { path /metrics }`, and limit the clients with `http-request deny`")
	default:
		page.MetricsURI = path
	}
}

// onePath returns X if a use-service line's condition is "path X", in braces or by name.
func (r *ruleReader) onePath(line *syntax.Line) string {
	test := line.Words[4:]
	if named := r.acls[line.Word(4)]; len(test) == 1 && len(named) == 1 {
		test = named[0].Words[2:]
	} else if len(test) == 4 && test[0].Text == "{" && test[3].Text == "}" {
		test = test[1:3]
	}
	if line.Word(3) != "if" || len(test) != 2 || test[0].Text != "path" && test[0].Text != "path_beg" || !strings.HasPrefix(test[1].Text, "/") {
		return ""
	}
	return test[1].Text
}
