package redact

import "strings"

// privateKey follows a PEM private key from line to line.
type privateKey struct {
	inside bool
	// margin is the width of the indentation or diff marker before the BEGIN line.
	margin int
}

// scan hides the key material on the scanner's line, and reports whether the line holds nothing else.
func (k *privateKey) scan(s *scanner) bool {
	const label, minEncodedLength = "PRIVATE KEY-----", 16
	if k.inside && k.body(s) {
		return true
	}
	k.inside = false
	for at := 0; ; {
		begin := strings.Index(s.line[at:], "-----BEGIN ")
		if begin < 0 {
			return false
		}
		begin += at
		at = begin + 1
		length := strings.Index(s.line[begin:min(len(s.line), begin+48)], label)
		if length < 0 {
			continue
		}
		// A key in JSON or an environment variable stands on one line.
		at = begin + length + len(label)
		inline, _, closed := strings.Cut(s.line[at:], "-----END ")
		if closed || consistsOf(strings.TrimLeft(inline[:min(len(inline), minEncodedLength)], `\ `), isBase64) {
			s.hideRange(at, at+len(inline))
		}
		at += len(inline)
		k.inside, k.margin = !closed, begin
	}
}

func (k *privateKey) body(s *scanner) bool {
	const fullLine = 60
	line := strings.TrimRight(s.line, " \t\"'")
	start := min(k.margin, len(line)-len(strings.TrimLeft(line, "+-># \t")))
	start = len(line) - len(strings.TrimLeft(line[start:], " \t"))
	text := line[start:]
	if text == "" || text == Mask || strings.HasPrefix(text, "Proc-Type:") || strings.HasPrefix(text, "DEK-Info:") {
		return true
	}
	if !consistsOf(text, isBase64) {
		// A log puts its own prefix before each line.
		start = strings.LastIndexAny(line, " \t") + 1
		text = line[start:]
		if text != Mask && (!consistsOf(text, isBase64) || len(text) < fullLine && start != k.margin) {
			return false
		}
		s.hideRange(start, len(line))
		s.scan()
		return true
	}
	s.hideRange(start, len(line))
	return true
}
