package syntax

import (
	"slices"
	"strings"
)

var sectionKinds = []string{
	"global", "defaults", "frontend", "backend", "listen", "acme", "cache", "crt-store", "fcgi-app",
	"healthcheck", "http-errors", "log-forward", "log-profile", "mailers", "peers", "program",
	"resolvers", "ring", "traces", "userlist",
}

// commonDirectives tell a configuration from the prose around it. They are not a list of what is
// valid: a keyword that is missing here is still read as part of its section.
var commonDirectives = strings.Fields(`acl balance bind ca-base capture check check-ssl chroot
	compression cookie cpu-map crt-base daemon default-server default_backend description disabled
	downinter errorfile errorfiles fall fastinter filter fullconn grace group hard-stop-after hash-type
	hold http-after-response http-check http-request http-response http-reuse inter
	load-server-state-from-file log log-format log-tag master-worker maxconn mode monitor monitor-uri
	nameserver nbproc nbthread no node option peer pidfile presetenv redirect retries retry-on rise server
	server-state-file server-template setenv source spread-checks ssl stats stick stick-table
	tcp-check tcp-request tcp-response timeout ulimit-n use-server use_backend user verify`)

// IsSectionKind reports whether a line that starts with this word opens a section.
func IsSectionKind(word string) bool { return slices.Contains(sectionKinds, word) }

// looksLikeHeader is stricter than HAProxy, so that "backend x has no server" is no header.
func looksLikeHeader(words []string) bool {
	switch {
	case len(words) == 0 || !IsSectionKind(words[0]):
		return false
	case words[0] == "global":
		return len(words) == 1
	case len(words) == 1:
		return words[0] == "defaults"
	case strings.ContainsAny(words[1], "{$<"):
		return len(words[1]) > 1
	case strings.HasSuffix(words[1], ":") || strings.HasSuffix(words[1], ";"):
		return false
	case len(words) == 2:
		return true
	}
	return len(words) <= 4 && words[len(words)-2] == "from" || len(words) == 3 && strings.Contains(words[2], ":")
}

func looksLikeDirective(words []string) bool {
	if len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	if strings.HasSuffix(last, ";") || last == "{" || len(words) > 1 && (words[1] == "=" || words[1] == ":=") {
		return false
	}
	for _, prefix := range []string{"tune.", "ssl-default-"} {
		if strings.HasPrefix(words[0], prefix) {
			return true
		}
	}
	return slices.Contains(commonDirectives, words[0])
}

// looksLikeBackendLine is the test for lines pasted without a header, where a single English
// word such as "server" proves nothing.
func looksLikeBackendLine(words []string) bool {
	if len(words) < 2 || !looksLikeDirective(words) {
		return false
	}
	switch words[0] {
	case "server":
		return len(words) >= 3 && strings.Contains(strings.TrimSuffix(words[2], ":"), ":") &&
			!strings.HasSuffix(words[1], ":") && (len(words) == 3 || slices.Contains(words, "check") || slices.Contains(words, "ssl"))
	case "option":
		return slices.Contains([]string{"httpchk", "tcp-check", "ssl-hello-chk"}, words[1])
	}
	return words[0] == "default-server" || words[0] == "http-check"
}
