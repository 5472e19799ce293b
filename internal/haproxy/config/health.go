package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fairway/internal/haproxy/syntax"
	"fairway/internal/source"
)

var otherChecks = []string{"smtpchk", "mysql-check", "pgsql-check", "redis-check", "ldap-check", "spop-check", "external-check"}

// checkLines collects the lines that shape a health check, whose order matters.
type checkLines struct {
	kind       Setting[CheckKind]
	httpchk    *syntax.Line
	overridden source.Span
	rules      []*syntax.Line
	// inherited says that all of this came from defaults. The first check line of a section
	// starts a new rule set, dropping the inherited request and rules.
	inherited bool
}

func (c *checkLines) own() {
	if c.inherited {
		*c = checkLines{kind: c.kind}
	}
}

func (c *checkLines) option(line *syntax.Line, name argument) {
	kind := CheckKind(name.word.Text)
	if kind != HTTPCheck && kind != TCPCheck && kind != SSLHelloCheck && !slices.Contains(otherChecks, string(kind)) {
		return
	}
	c.own()
	c.kind, c.overridden = settingOf(name, kind), source.Span{}
	if kind == HTTPCheck {
		c.httpchk = line
	} else {
		c.overridden = c.httpchk.At()
	}
}

func (c *checkLines) rule(line *syntax.Line) {
	if slices.Contains([]string{"connect", "send", "send-lf", "send-binary", "send-binary-lf", "expect"}, line.Word(1)) {
		c.own()
		c.rules = append(c.rules, line)
	}
}

func (c *checkLines) health(cfg *Config, p *Proxy) Health {
	h := Health{Kind: c.kind, Overridden: c.overridden}
	if !h.Kind.IsSet() {
		h.Kind.Value = ConnectCheck
	}
	h.Request.Method.Value, h.Request.URI.Value, h.Request.Version.Value = "OPTIONS", "/", "HTTP/1.0"
	family := "tcp-check"
	switch h.Kind.Value {
	case HTTPCheck:
		family = "http-check"
		if c.httpchk != nil {
			h.Request.readOption(c.httpchk)
		}
	case TCPCheck:
	default:
		return h
	}
	sends := 0
	for _, line := range c.rules {
		if line.Word(0) != family {
			continue
		}
		h.Rules = append(h.Rules, line)
		h.Kind.Unknown = h.Kind.Unknown || cfg.directive(p.Section, line, 0).unknown
		switch {
		case line.Word(1) == "connect" && h.Connect == nil:
			h.Connect = readConnect(line)
		case line.Word(1) == "send" && family == "http-check" && sends == 0:
			sends++
			h.Scripted = !h.Request.readSend(cfg, line) || h.Scripted
		case line.Word(1) == "expect" && family == "http-check":
			h.Expects = append(h.Expects, readExpect(line))
		default:
			h.Scripted = true
		}
	}
	return h
}

func wordSetting(w syntax.Word) Setting[string] {
	return Setting[string]{Value: w.Text, At: w.Span, Unknown: w.Unknown}
}

// readOption reads "option httpchk [[METHOD] URI [VERSION [HOST]]]".
func (r *Request) readOption(line *syntax.Line) {
	r.Line = line
	args := line.Words[2:]
	if len(args) == 1 {
		r.URI = wordSetting(args[0])
	}
	if len(args) >= 2 {
		r.Method, r.URI = wordSetting(args[0]), wordSetting(args[1])
	}
	if len(args) >= 3 {
		// Before http-check send existed, headers were hidden behind the version.
		r.Version = wordSetting(args[2])
		head, body, _ := strings.Cut(r.Version.Value, "\r\n\r\n")
		lines := strings.Split(head, "\r\n")
		r.Version.Value, r.Body = lines[0], body
		for _, header := range lines[1:] {
			if name, value, found := strings.Cut(header, ":"); found {
				r.Headers = append(r.Headers, Header{name, strings.TrimSpace(value)})
			}
		}
	}
	if len(args) >= 4 && r.Header("host") == "" {
		r.Headers = append(r.Headers, Header{"Host", args[3].Text})
	}
}

// readSend reads an http-check send line, and reports whether all of it is fixed text.
func (r *Request) readSend(cfg *Config, line *syntax.Line) (literal bool) {
	r.Line, literal = line, true
	var headers []Header
	for i := 2; i < len(line.Words); i += 2 {
		switch value := cfg.option(line, i); line.Word(i) {
		case "meth":
			r.Method = value.text()
		case "uri":
			r.URI = value.text()
		case "ver":
			r.Version = value.text()
		case "body":
			r.Body = value.word.Text
		case "hdr":
			headers = append(headers, Header{line.Word(i + 1), line.Word(i + 2)})
			i++
			literal = literal && i+1 < len(line.Words) && !line.Words[i+1].Unknown && !strings.Contains(line.Word(i+1), "%")
		case "comment":
		default:
			r.URI.Unknown = r.URI.Unknown || line.Word(i) == "uri-lf"
			literal = false
		}
	}
	if headers != nil {
		r.Headers = headers
	}
	return literal
}

// Header is the value of the named header, or "".
func (r Request) Header(name string) string {
	for _, h := range r.Headers {
		if strings.EqualFold(h.Name, name) {
			return h.Value
		}
	}
	return ""
}

// Path is the URI without its query.
func (r Request) Path() string {
	path, _, _ := strings.Cut(r.URI.Value, "?")
	return path
}

func readConnect(line *syntax.Line) *ConnectRule {
	rule := &ConnectRule{Line: line}
	for i := 2; i < len(line.Words); i++ {
		value := line.Word(i + 1)
		switch line.Word(i) {
		case "default":
			rule.Default = true
		case "ssl":
			rule.SSL = true
		case "send-proxy":
			rule.SendProxy = true
		case "linger":
			rule.Linger = true
		case "port":
			rule.Port, _ = strconv.Atoi(value)
		case "addr":
			rule.Addr = value
		case "sni":
			rule.SNI = value
		case "alpn":
			rule.ALPN = value
		case "proto":
			rule.Proto = value
		}
		if TakesValue(line.Word(i)) || line.Word(i) == "comment" {
			i++
		}
	}
	return rule
}

func readExpect(line *syntax.Line) Expect {
	e := Expect{Line: line}
	valued := []string{"min-recv", "comment", "ok-status", "error-status", "tout-status", "on-success", "on-error", "status-code"}
	for i := 2; i < len(line.Words); i++ {
		word, negated := strings.CutPrefix(line.Word(i), "!")
		e.Negated = e.Negated != negated
		if slices.Contains(valued, word) {
			i++
		} else if word != "" {
			e.Match, e.Pattern = word, line.Word(i+1)
			break
		}
	}
	return e
}

// Wire is the request of an HTTP check, byte for byte.
func (h Health) Wire() []byte {
	r := h.Request
	var out strings.Builder
	out.WriteString(r.Method.Value + " " + r.URI.Value + " " + r.Version.Value + "\r\n")
	for _, header := range r.Headers {
		out.WriteString(strings.ToLower(header.Name) + ": " + header.Value + "\r\n")
	}
	if r.Header("connection") == "" && r.Version.Value != "HTTP/1.0" {
		out.WriteString("connection: close\r\n")
	}
	out.WriteString("content-length: " + strconv.Itoa(len(r.Body)) + "\r\n\r\n" + r.Body)
	return []byte(out.String())
}

// Accepts reports whether an HTTP check passes on this answer, and whether that can be told.
func (h Health) Accepts(code int, body string) (ok, known bool) {
	if len(h.Expects) == 0 {
		return code >= 200 && code < 400, true
	}
	for _, e := range h.Expects {
		matches, known := e.matches(code, body)
		if !known || matches == e.Negated {
			return false, known
		}
	}
	return true, true
}

func (e Expect) matches(code int, body string) (matches, known bool) {
	switch e.Match {
	case "status":
		for part := range strings.SplitSeq(e.Pattern, ",") {
			from, to, isRange := strings.Cut(part, "-")
			if !isRange {
				to = from
			}
			low, lowErr := strconv.Atoi(from)
			high, highErr := strconv.Atoi(to)
			if lowErr != nil || highErr != nil {
				return false, false
			}
			matches = matches || low <= code && code <= high
		}
		return matches, true
	case "string":
		return strings.Contains(body, e.Pattern), true
	case "rstatus", "rstring":
		if e.Match == "rstatus" {
			body = strconv.Itoa(code)
		}
		matches, err := regexp.MatchString(e.Pattern, body)
		return matches, err == nil
	}
	return false, false
}
