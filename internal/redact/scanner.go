package redact

import "strings"

// maxQuoted is how far into a word a quote or a template expression may hide blanks.
// It keeps the time linear on lines full of stray quotes.
const maxQuoted = 1024

// scanner walks the names on a line and tries each as the start of a shape. It cannot split the
// line into words first, as a directive may be echoed inside a log message's own quotes.
type scanner struct {
	line   string
	offset int
	found  []secret
	// at is where the walk goes on, and limit the end of the enclosing quotes or of the line.
	at, limit int
	// quote is the enclosing quote, or 0.
	quote byte
	// first is set while no word has come before on the line or in the enclosing quotes.
	first bool
	// ownerFlags is set after a command whose -u takes user:group.
	ownerFlags bool
	// comment is set after a # on the line.
	comment bool
}

func (s *scanner) scan() {
	s.at, s.limit, s.quote, s.first, s.ownerFlags = 0, len(s.line), 0, true, false
	s.comment = false
	unclosed := ""
	for s.at < len(s.line) {
		c := s.line[s.at]
		switch {
		case s.at >= s.limit:
			s.at, s.limit, s.quote = s.at+1, len(s.line), 0
		case isNameByte(c):
			start := s.at
			for s.at < s.limit && isNameByte(s.line[s.at]) {
				s.at++
			}
			written := s.line[start:s.at]
			if name := strings.TrimLeft(written, "-"); name != "" {
				s.match(name, len(written)-len(name))
				s.first = s.first && !isLetter(name[0])
			}
		case c == '\\':
			s.at++
			if s.at < s.limit && strings.IndexByte(`rnt"\`, s.line[s.at]) >= 0 {
				s.first = s.first || s.line[s.at] == 'n'
				s.comment = s.comment && s.line[s.at] != 'n'
				s.at++
			}
		case s.opensQuote() && strings.IndexByte(unclosed, c) < 0:
			if end := closingQuote(s.line, s.at); end >= 0 {
				s.quote, s.limit, s.first = c, end, true
			} else {
				unclosed += string(c)
			}
			s.at++
		default:
			s.comment = s.comment || c == '#' && (s.at == 0 || s.line[s.at-1] != '\\')
			s.at++
		}
	}
}

func (s *scanner) opensQuote() bool {
	c := s.line[s.at]
	return s.quote == 0 && (c == '"' || c == '\'' || c == '`') && (s.at == 0 || !isAlphanumeric(s.line[s.at-1]))
}

// closingQuote finds the partner of the quote at text[at], passing over apostrophes.
func closingQuote(text string, at int) int {
	for i := at + 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && text[at] == '"':
			i++
		case text[i] == text[at] && (i+1 == len(text) || !isAlphanumeric(text[i+1])):
			return i
		}
	}
	return -1
}

// word is a word as HAProxy or a shell reads it.
type word struct {
	value string
	// places tells where each byte of value is written.
	places []place
	end    int
}

type place struct {
	start, end int
	quote      byte
}

// next reads the word that follows the blanks at an offset. It is empty if there are no blanks.
func (s *scanner) next(at int) word {
	start := s.skipBlanks(at)
	if start == at {
		return word{end: at}
	}
	return s.read(start, "")
}

func (s *scanner) skipBlanks(at int) int {
	for at < s.limit && isBlank(s.line[at]) {
		at++
	}
	return at
}

// read reads a word, which also ends at any unquoted byte in stops.
func (s *scanner) read(start int, stops string) word {
	var value []byte
	var places []place
	var quote byte
	near := s.line[:min(s.limit, start+maxQuoted)]
	at, expressionEnd := start, start
	for at < s.limit {
		c, width := s.line[at], 1
		escaped := c == '\\' && quote != '\'' && at+1 < s.limit
		if escaped {
			c, width = unescape(s.line[at+1])
		}
		if quote == 0 && at < len(near) && at >= expressionEnd {
			expressionEnd = at + expressionLength(near[at:])
		}
		bare := quote == 0 && at >= expressionEnd
		if bare && (!escaped && isBlank(c) || strings.IndexByte(stops, c) >= 0 || c == '\n' && s.quote == '"') {
			break
		}
		switch {
		case !escaped && quote != 0 && c == quote:
			quote = 0
		case !escaped && bare && (c == '"' || c == '\'') && s.quoteCloses(near, at, at == start):
			quote = c
		default:
			value = append(value, c)
			places = append(places, place{at, at + width, quote})
		}
		at += width
	}
	return word{string(value), places, at}
}

// quoteCloses lets a quote that starts a word reach any distance, as long tokens are quoted too.
func (s *scanner) quoteCloses(near string, at int, leading bool) bool {
	if leading {
		near = s.line[:s.limit]
	}
	return at < len(near) && strings.IndexByte(near[at+1:], s.line[at]) >= 0
}

func unescape(c byte) (meaning byte, width int) {
	switch c {
	case 'r':
		return '\r', 2
	case 'n':
		return '\n', 2
	case ' ', '#', '\\', '"', '\'', '$':
		return c, 2
	}
	return '\\', 1
}

// expressionLength measures a template or shell expression at the start of text, or is 0.
func expressionLength(text string) int {
	for _, pair := range [...][2]string{{"{{", "}}"}, {"<%", "%>"}, {"$(", ")"}} {
		if strings.HasPrefix(text, pair[0]) {
			if end := strings.Index(text, pair[1]); end >= 0 {
				return end + len(pair[1])
			}
		}
	}
	return 0
}

// hide records w.value[from:] as a secret, less a trailing line end, and walks on after it.
func (s *scanner) hide(w word, from int) {
	value := strings.TrimRight(w.value[from:], "\r\n")
	if value == "" {
		return
	}
	s.at = max(s.at, w.end)
	first, last := w.places[from], w.places[from+len(value)-1]
	if isMasked(value) || isReference(value, first.quote == '"' || s.quote == '"') {
		return
	}
	requote := ""
	if first.quote != last.quote {
		requote = strings.Trim(string([]byte{first.quote, last.quote}), "\x00")
	}
	s.found = append(s.found, secret{s.offset + first.start, s.offset + last.end, value, requote})
}

// hideRange records a range of the line as a secret.
func (s *scanner) hideRange(start, end int) {
	if value := s.line[start:end]; value != "" && !isMasked(value) && !isReference(value, s.quote == '"') {
		s.found = append(s.found, secret{start: s.offset + start, end: s.offset + end, value: value})
	}
}

func isMasked(value string) bool { return strings.TrimRight(value, ".,;:)'\"") == Mask }

// endsAt reports whether only a comment or punctuation follows an offset.
func (s *scanner) endsAt(at int) bool {
	at = s.skipBlanks(at)
	return at >= s.limit || strings.IndexByte(`#,}\`, s.line[at]) >= 0
}
