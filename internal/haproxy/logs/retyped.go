package logs

import (
	"slices"
	"strings"

	"fairway/internal/haproxy/stat"
)

// readRetyped recognises by their key phrases the lines that a person has retyped or cut down.
// A line must name its subject as a log would, so that prose about such faults is left alone.
func (r *reader) readRetyped(m *message, env *envelope) bool {
	if len(m.text) > 1024 || m.program != "" && !m.fromHAProxy() {
		return false
	}
	lower := lowerASCII(m.text)
	if !containsAny(lower, "/", " down", " up", "check", "no server", "cannot bind", "connect") || !m.framed && looksLikeCode(m.text) {
		return false
	}
	if r.readLooseTraffic(m, env) {
		return true
	}
	e := m.event("")
	e.Retyped, e.PID = true, m.pid
	s := sentence{text: m.text, lower: lower, logged: m.fromHAProxy() || m.dated}
	if s.stateChange(&e) || s.checkResult(&e) || s.noServer(&e) || s.bindFailure(&e) {
		r.addOnce(m, e)
		r.sawHAProxy()
		return true
	}
	// A tool's error, quoted after a few words.
	for _, lead := range []string{"unable to connect to the server", "the connection to the server ", "failed to connect to api"} {
		if i := strings.Index(lower, lead); i >= 0 && s.startsAt(i) && clientFault(m.text) != "" {
			e = clientError(m, clientFault(m.text))
			e.Retyped = true
			r.add(e)
			return true
		}
	}
	return false
}

// sentence is a line that may be a retyped message.
type sentence struct {
	text, lower string
	// logged marks a line with a time or HAProxy's name before it.
	logged bool
}

// startsAt reports whether a message could start at i: after nothing, a label, a time or a bullet.
func (s sentence) startsAt(i int) bool {
	lead := strings.TrimSpace(s.lower[:i])
	return s.logged || lead == "" || endsWithAny(lead, ":", "]", "-", `"`, "warning", "alert", "error") || isDigit(lead[len(lead)-1])
}

func cleanName(word string) string {
	name := strings.Trim(word, `'":,.;()[]!`)
	switch lowerASCII(name) {
	case "the", "a", "is", "that", "which", "it", "has", "server", "backend", "failed", "and", "with", "for":
		return ""
	}
	if proxy, server, both := strings.Cut(name, "/"); isName(proxy) && (!both || isName(server)) {
		return name
	}
	return ""
}

// named is the name that follows a keyword, and where the keyword is.
func (s sentence) named(keywords ...string) (name string, at int) {
	for _, keyword := range keywords {
		if i := strings.Index(" "+s.lower, " "+keyword+" "); i >= 0 {
			if name = cleanName(upTo(s.text[i+len(keyword)+1:], " ")); name != "" {
				return name, i
			}
		}
	}
	return "", -1
}

func (s sentence) fillNames(e *Event, server string) {
	e.Proxy, _ = s.named("backend", "proxy")
	e.Server = server
	if proxy, server, both := strings.Cut(server, "/"); both {
		e.Proxy, e.Server = proxy, server
	}
}

// check reads the reason that follows position i.
func (s sentence) check(i int) stat.Check {
	rest := s.lower[i:]
	check := parseCheck(s.text[i:])
	if check.Status == "" {
		check.Status = checkStatus(rest)
	}
	for _, mark := range []string{"code", "status", "http"} {
		if check.Code == 0 {
			check.Code = statusCode(upTo(strings.TrimLeft(after(rest, mark), ":= "), " ,.)"))
		}
	}
	if check.Code >= 400 && (check.Status == "" || check.Status == stat.L7Invalid) {
		check.Status = stat.L7Status
	}
	for _, mark := range []string{"duration", " after ", " in "} {
		if took, unit := leadingDuration(strings.TrimLeft(after(rest, mark), ": ")); unit && check.Duration == 0 {
			check.Duration = took
		}
	}
	for _, info := range []string{"Connection refused", "No route to host", "SSL handshake failure"} {
		if check.Info == "" && strings.Contains(rest, strings.TrimSuffix(lowerASCII(info), "ure")) {
			check.Info = info
		}
	}
	return check
}

func (s sentence) stateChange(e *Event) bool {
	for _, phrase := range []string{" is down", " is marked down", " marked down", " marked as down", " went down", " is up", " down", " up"} {
		i := strings.Index(s.lower, phrase)
		end := i + len(phrase)
		if i < 0 || end < len(s.lower) && isLetter(s.lower[end]) {
			continue
		}
		start := strings.LastIndexByte(s.text[:i], ' ') + 1
		name := cleanName(s.text[start:i])
		lead, keyword := strings.CutSuffix(s.lower[:start], "server ")
		if name == "" || !keyword && !strings.Contains(name, "/") {
			continue
		}
		e.Check = s.check(end)
		s.fillNames(e, name)
		reasoned := e.Check.Status != "" && containsAny(s.lower[end:], "reason", "layer")
		complete := strings.Trim(s.lower[end:], ".! ") == "" && e.Proxy != "" && keyword
		if !reasoned && (!s.startsAt(len(lead)) || !s.logged && !complete && e.Check.Status == "") {
			continue
		}
		if e.Kind = ServerDown; strings.HasSuffix(phrase, "up") {
			e.Kind = ServerUp
		} else if strings.Contains(s.lower[end:], "for maintenance") {
			e.Kind, e.Detail = ServerMaint, s.text[i+1:]
		}
		return true
	}
	e.Check, e.Proxy, e.Server = stat.Check{}, "", ""
	return false
}

func (s sentence) checkResult(e *Event) bool {
	i := strings.Index(s.lower, "health check ")
	if i < 0 || !s.startsAt(i) || !containsAny(s.lower[i:], " failed", " succeeded", " passed") {
		return false
	}
	server, _ := s.named("server")
	s.fillNames(e, server)
	e.Kind, e.Check = CheckResult, s.check(i)
	return e.Check.Status != "" && (e.Proxy != "" || e.Server != "")
}

func (s sentence) noServer(e *Event) bool {
	name, at := s.named("backend", "proxy")
	if name == "" || !s.startsAt(at) || !endsWithAny(strings.TrimRight(s.lower, `.!" `), " no server available", " no servers available") {
		return false
	}
	e.Kind, e.Proxy, e.Server, e.Check = NoServer, name, "", stat.Check{}
	return true
}

func (s sentence) bindFailure(e *Event) bool {
	i := strings.Index(s.lower, "cannot bind socket")
	if i < 0 || !s.startsAt(i) {
		return false
	}
	e.Kind, e.Detail, e.Server, e.Check = BindFailed, s.text[i:], "", stat.Check{}
	e.Proxy, _ = s.named("frontend", "proxy", "listen")
	e.ConfigFile, e.ConfigLine = configPlace(s.text[:i])
	describeBind(e, e.Detail)
	return e.Address != "" || e.Fault != ""
}

// readLooseTraffic reads a traffic line behind an unknown prefix, with its spacing changed, in
// a log-format of its own, or cut down to a termination state and some numbers.
func (r *reader) readLooseTraffic(m *message, env *envelope) bool {
	words := strings.Fields(m.text)
	if date := slices.IndexFunc(words, func(w string) bool { return len(w) > 21 && w[0] == '[' && w[3] == '/' }); date > 0 {
		var t traffic
		if t.parse([]byte(strings.Join(words[date-1:], " "))) {
			r.addTraffic(&t, env)
			return true
		}
	}
	t := traffic{retyped: true, path: []byte(" /")}
	var numbers [5]int64
	states, groups, named := 0, 0, false
	for i, w := range words {
		count, _, _ := series([]byte(w), 0, &numbers)
		backend, server, _ := strings.Cut(w, "/")
		switch {
		case (len(w) == 2 || len(w) == 4 && strings.Trim(w[2:], "-NIDVEOUPR") == "") && isEndState(w[0], w[1]):
			t.end, t.http = [2]byte{w[0], w[1]}, len(w) == 4
			states++
		case count >= 3:
			if groups++; states == 0 && groups == 1 && count == 3 {
				t.queued, t.connect, t.total = numbers[0], numbers[1], numbers[2]
			} else if states == 0 && groups == 1 && count == 5 {
				t.queued, t.connect, t.total = numbers[1], numbers[2], numbers[4]
			}
		case t.status == 0 && statusCode(w) != 0:
			t.status = int64(statusCode(w))
		case !named && isName(backend) && isLetter(backend[0]) && backend != "HTTP" && (isName(server) || server == "<NOSRV>"):
			frontend := ""
			if i > 0 && isLetter(words[i-1][0]) && isName(strings.TrimSuffix(words[i-1], "~")) && !strings.HasSuffix(words[i-1], ":") {
				frontend = words[i-1]
			}
			t.path, named = []byte(frontend+" "+w), true
		}
	}
	noServer := named && strings.Contains(m.text, "/<NOSRV>")
	if states != 1 || groups == 0 && !noServer || !m.fromHAProxy() && !named && !t.http {
		return false
	}
	if !t.http {
		t.status = 0
	}
	t.silent = noServer && !t.http
	r.addTraffic(&t, env)
	return true
}
