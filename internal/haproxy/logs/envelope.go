package logs

import (
	"bytes"
	"strings"
)

// maxLayers bounds the prefixes on one line, such as syslog inside a container log inside a grep.
const maxLayers = 6

// envelope is a line and what its prefixes have told so far. It points into the read buffer.
type envelope struct {
	text, program []byte
	pid           int
	at            instant
	// framed marks a log format. A time alone is not one: any program may print that.
	framed bool
	// copies is more than 1 where syslog says that the message was repeated.
	copies int
}

// date keeps the outermost time, which is the likeliest to have a zone and a year.
func (e *envelope) date(at instant) {
	if e.at == 0 {
		e.at = at
	}
}

// unwrap takes off every prefix. It returns false for part of a line, whose rest is to come.
func (r *reader) unwrap(e *envelope) bool {
	e.text = trim(r.stripColour(e.text))
	for range maxLayers {
		if len(e.text) < 4 || startsLikeTraffic(e.text) {
			break
		}
		peeled, whole := r.peel(e)
		if !whole {
			return false
		}
		e.text = trim(e.text)
		if !peeled {
			break
		}
	}
	// Not sooner, as the space at the end of a partial container line is part of the message.
	for len(e.text) > 0 && e.text[len(e.text)-1] <= ' ' {
		e.text = e.text[:len(e.text)-1]
	}
	return true
}

func trim(b []byte) []byte {
	for len(b) > 0 && b[0] <= ' ' {
		b = b[1:]
	}
	return b
}

// startsLikeTraffic spares the commonest message the search for further prefixes.
func startsLikeTraffic(b []byte) bool {
	return isDigit(b[0]) && (b[3] == '.' || b[2] == '.' || b[1] == '.')
}

// peel takes off one prefix.
func (r *reader) peel(e *envelope) (peeled, whole bool) {
	switch e.text[0] {
	case '{', '"':
		return r.peelJSON(e)
	case '<':
		return r.peelPriority(e), true
	}
	at, n := r.clock.syslogTime(e.text)
	if n == 0 {
		at, n = r.clock.isoTime(e.text)
	}
	if n == 0 {
		at, n = r.decoratedTime(e.text)
	}
	if n == 0 || (n < len(e.text) && e.text[n] > ' ') {
		return peelRepeat(e) || peelLabel(e), true
	}
	e.date(at)
	e.text = trim(e.text[n:])
	if stream, final, rest, ok := cutCRI(e.text); ok {
		e.text = rest
		return true, r.join(e, stream, final)
	}
	peelTag(e)
	return true, true
}

// decoratedTime reads an ISO time in brackets, or between a weekday and a zone's name as systemd writes it.
func (r *reader) decoratedTime(b []byte) (instant, int) {
	if b[0] == '[' {
		if at, n := r.clock.isoTime(b[1:]); n > 0 && n+1 < len(b) && b[n+1] == ']' {
			return at, n + 2
		}
	}
	if b[3] == ' ' && isLetter(b[0]) {
		if at, n := r.clock.isoTime(b[4:]); n > 0 && n+5 < len(b) {
			zone, _ := word(b[n+5:])
			return at, n + 5 + len(zone)
		}
	}
	return 0, 0
}

// word splits b at its first space.
func word(b []byte) (first, rest []byte) {
	if i := bytes.IndexByte(b, ' '); i >= 0 {
		return b[:i], b[i+1:]
	}
	return b, nil
}

// peelTag takes off the "host program[pid]: " that follows a time. The host may be missing.
func peelTag(e *envelope) {
	first, rest := word(e.text)
	if len(first) == 0 || (first[0] == '[' && first[len(first)-1] == ']') {
		return
	}
	program, pid, ok := parseTag(first)
	if ok && pid == 0 && !isKnownProgram(string(program)) {
		return
	}
	if !ok {
		var second []byte
		second, rest = word(rest)
		if program, pid, ok = parseTag(second); !ok {
			return
		}
		// Without a pid, "backend api: ..." or "ERROR main: ..." would pass for a host and a program.
		if pid == 0 && !isKnownProgram(string(program)) && !isHost(first) {
			return
		}
	}
	e.text, e.program, e.pid, e.framed = rest, program, pid, true
}

func isHost(b []byte) bool {
	switch string(b) {
	case "backend", "frontend", "proxy", "server", "error", "warning":
		return false
	}
	return (b[0] >= 'a' || isDigit(b[0])) && isName(string(b))
}

// parseTag reads "program:" or "program[pid]:".
func parseTag(b []byte) (program []byte, pid int, ok bool) {
	end := len(b) - 1
	if end < 1 || b[end] != ':' {
		return nil, 0, false
	}
	if b[end-1] != ']' {
		return b[:end], 0, isLetter(b[0])
	}
	open := end - 2
	for open > 0 && isDigit(b[open]) {
		open--
	}
	if open < 1 || b[open] != '[' || end-open < 3 || end-open > 11 {
		return nil, 0, false
	}
	return b[:open], int(digits(b[open+1 : end-1])), true
}

// isKnownProgram reports whether a program's name is enough to mark a line as a log line.
func isKnownProgram(name string) bool {
	switch name {
	case "systemd", "kernel", "audit", "setroubleshoot", "kubelet", "kubeadm", "k3s", "rke2":
		return true
	}
	return isHAProxy(name) && !strings.Contains(name, ".") || strings.HasPrefix(name, "kube-")
}

// peelPriority takes off "<134>", and the rest of an RFC 5424 header.
func (r *reader) peelPriority(e *envelope) bool {
	end := bytes.IndexByte(e.text[:min(5, len(e.text))], '>')
	if end < 2 || digits(e.text[1:end]) < 0 {
		return false
	}
	e.text = e.text[end+1:]
	rest, ok := bytes.CutPrefix(e.text, []byte("1 "))
	if !ok {
		return true
	}
	var fields [5][]byte // time, host, program, pid, message id
	for i := range fields {
		fields[i], rest = word(rest)
	}
	at, n := r.clock.isoTime(fields[0])
	if n == 0 && string(fields[0]) != "-" {
		return false
	}
	e.date(at)
	e.text = bytes.TrimPrefix(trim(skipStructuredData(rest)), []byte("\ufeff"))
	e.program, e.pid, e.framed = fields[2], leadingNumber(string(fields[3])), true
	return true
}

func skipStructuredData(b []byte) []byte {
	if len(b) > 0 && b[0] == '-' {
		return b[1:]
	}
	for i := 0; i < len(b) && b[0] == '['; i++ {
		if b[i] == '\\' {
			i++
		} else if b[i] == ']' && (i+1 == len(b) || b[i+1] != '[') {
			return b[i+1:]
		}
	}
	return b
}

// peelRepeat opens rsyslog's "message repeated 3 times: [ ...]".
func peelRepeat(e *envelope) bool {
	rest, ok := bytes.CutPrefix(e.text, []byte("message repeated "))
	if !ok || !e.framed {
		return false
	}
	count, rest, ok := bytes.Cut(rest, []byte(" times: ["))
	if ok {
		e.copies = max(1, leadingNumber(string(count)))
		e.text = bytes.TrimSuffix(bytes.TrimSpace(rest), []byte("]"))
	}
	return ok
}

// peelLabel takes off what grep, docker compose, kubectl --prefix and mail put before a line,
// and a program's tag where the time before it is missing or in a form that is not read.
func peelLabel(e *envelope) bool {
	first, rest := word(e.text)
	if bar, ok := bytes.CutPrefix(trim(rest), []byte("| ")); ok && isName(string(first)) {
		e.text = bar
		return true
	}
	if bytes.HasPrefix(first, []byte("[pod/")) || string(first) == ">" {
		e.text = rest
		return true
	}
	if file, _, ok := bytes.Cut(first, []byte(":")); ok && isLogFile(file) {
		e.text = e.text[len(file)+1:]
		if line, rest, ok := bytes.Cut(e.text, []byte(":")); ok && len(line) < 10 && digits(line) > 0 {
			e.text = rest
		}
		return true
	}
	if e.program != nil {
		return false
	}
	rest = e.text
	for i := range 6 {
		first, rest = word(trim(rest))
		program, pid, ok := parseTag(first)
		if ok && (pid != 0 || i == 0) && isName(string(program)) && isKnownProgram(string(program)) &&
			!bytes.ContainsAny(e.text[:len(e.text)-len(rest)], "\"`'#/") {
			e.text, e.program, e.pid, e.framed = rest, program, pid, e.framed || pid != 0
			return true
		}
	}
	return false
}

func isLogFile(name []byte) bool {
	return bytes.HasPrefix(name, []byte("/var/log/")) || bytes.Contains(name, []byte(".log")) && !bytes.ContainsAny(name, "(\"")
}
