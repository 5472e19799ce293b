package loading

import (
	"regexp"
	"slices"
	"strings"

	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/syntax"
	"fairway/internal/model"
	"fairway/internal/source"
)

// removal is a directive that a release stopped taking.
type removal struct {
	keyword      string
	major, minor int
	global       bool
	// successor replaces the keyword. Without one the line is deleted, unless advice says what to do.
	successor, advice string
}

var removals = []removal{
	{keyword: "nbproc", major: 2, minor: 5, global: true},
	{keyword: "debug", major: 2, minor: 3, global: true},
	{keyword: "tune.chksize", major: 2, minor: 5, global: true},
	{keyword: "grace", major: 2, minor: 5},
	{keyword: "bind-process", major: 2, minor: 7},
	{keyword: "option http_proxy", major: 2, minor: 5, advice: "Use http-request do-resolve and set-dst."},
	{keyword: "option http-tunnel", major: 2, minor: 5},
	{keyword: "option forceclose", major: 2, minor: 5, successor: "option httpclose"},
	{keyword: "contimeout", major: 2, minor: 1, successor: "timeout connect"},
	{keyword: "clitimeout", major: 2, minor: 1, successor: "timeout client"},
	{keyword: "srvtimeout", major: 2, minor: 1, successor: "timeout server"},
	{keyword: "redispatch", major: 2, minor: 1, successor: "option redispatch"},
	{keyword: "redisp", major: 2, minor: 1, successor: "option redispatch"},
	{keyword: "block", major: 2, minor: 1, successor: "http-request deny"},
	{keyword: "monitor-net", major: 2, minor: 3, advice: "Use http-request return with a src condition."},
	{keyword: "appsession", major: 1, minor: 6, advice: "Use a stick table."},
}

var headerRule = regexp.MustCompile(`^(req|rsp)i?(add|allow|del|deny|pass|rep|tarpit)$`)

func removedKeyword() check.Check {
	return check.Check{
		ID: "config-removed-keyword", Needs: []check.Need{check.Config}, Explains: loadSymptoms(),
		Run: func(site *model.Site) []check.Finding {
			var found []check.Finding
			for _, section := range site.Config.Sections {
				found = append(found, addressInHeader(site, section)...)
				for _, line := range section.Lines {
					if r, removed := removalOf(section, line); removed && !line.Undecided {
						found = append(found, r.finding(site, section, line)...)
					}
				}
			}
			return found
		},
	}
}

func removalOf(section *config.Section, line *syntax.Line) (removal, bool) {
	if section.Kind != "global" && !isProxySection(section) {
		return removal{}, false
	}
	if word := line.Word(0); strings.HasPrefix(word, "r") && headerRule.MatchString(word) {
		return removal{keyword: word, major: 2, minor: 1, advice: "Rewrite it as an http-request or http-response rule."}, true
	}
	i := slices.IndexFunc(removals, func(r removal) bool {
		first, second, _ := strings.Cut(r.keyword, " ")
		return r.global == (section.Kind == "global") && line.Word(0) == first && (second == "" || line.Word(1) == second)
	})
	if i < 0 {
		return removal{}, false
	}
	return removals[i], true
}

func (r removal) finding(site *model.Site, section *config.Section, line *syntax.Line) []check.Finding {
	since := config.Version{Major: r.major, Minor: r.minor}
	f := check.Finding{Subject: subjectOf(section)}
	f.Point(line.At())
	f.Title = "HAProxy " + since.String() + " and later refuse the file: " + r.keyword + " was removed"
	f.Cause = "A file that worked before an upgrade stops HAProxy from starting after it."
	switch {
	case r.advice != "":
		f.Fix.Summary = r.advice
	case r.successor != "":
		keyword := line.At().To(line.Words[strings.Count(r.keyword, " ")].Span)
		f.Fix = check.Fix{Summary: "Write " + r.successor + " instead.", Edits: config.Replace(keyword, r.successor)}
	default:
		f.Fix = check.Fix{Summary: "Delete the line.", Edits: config.DeleteLine(line.At())}
	}
	if r.keyword == "nbproc" {
		f.Fix.Summary += " HAProxy now uses one thread for each CPU by itself."
	}
	return refusal{since: since, lines: []source.Span{line.At()}}.rate(site, f)
}

func addressInHeader(site *model.Site, section *config.Section) []check.Finding {
	h := section.Header
	if h == nil || section.Kind != "frontend" && section.Kind != "listen" || len(h.Words) != 3 || !strings.Contains(h.Word(2), ":") {
		return nil
	}
	f := check.Finding{Subject: subjectOf(section)}
	f.Point(h.At())
	f.Title = "HAProxy 1.6 and later refuse the file: the " + section.Kind + " line no longer takes an address"
	f.Cause = "The address belongs on a bind line."
	f.Fix.Summary = "Move it to a bind line."
	f.Fix.Edits = append(config.DeleteWords(h.Words[2].Span), section.Add("bind "+h.Words[2].Span.Text())...)
	return refusal{since: config.Version{Major: 1, Minor: 6}, lines: []source.Span{h.At()}}.rate(site, f)
}
