package logs

import (
	"bytes"
	"strings"
)

// header is the latest time and tag as they were written, with their meaning. In a busy log
// the next line nearly always has the same, and comparing is much faster than parsing.
type header struct {
	time, tag, program []byte
	at                 instant
	pid                int
}

// leadingTime reads a time in any form that starts a log line, and returns its length or 0.
func (r *reader) leadingTime(b []byte) (instant, int) {
	last := &r.header
	if n := len(last.time); n > 0 && n < len(b) && b[n] == ' ' && bytes.Equal(b[:n], last.time) {
		return last.at, n
	}
	at, n := r.clock.syslogTime(b)
	if n == 0 {
		at, n = r.clock.isoTime(b)
	}
	if n == 0 {
		at, n = r.decoratedTime(b)
	}
	if n == 0 || (n < len(b) && b[n] > ' ') {
		return 0, 0
	}
	last.time, last.at = append(last.time[:0], b[:n]...), at
	return at, n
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

// peelUsualTag is peelTag, with a short cut for the tag of the line before.
func (r *reader) peelUsualTag(e *envelope) {
	last, text := &r.header, e.text
	if len(last.tag) > 0 && bytes.HasPrefix(text, last.tag) {
		e.text, e.program, e.pid, e.framed = text[len(last.tag):], last.program, last.pid, true
		return
	}
	if peelTag(e); len(e.text) > 0 && len(e.text) < len(text) {
		last.tag = append(last.tag[:0], text[:len(text)-len(e.text)]...)
		last.program, last.pid = append(last.program[:0], e.program...), e.pid
	}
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
