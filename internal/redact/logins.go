package redact

import "strings"

// isStatsLike reports whether a name is "stats", or "stats auth" run together, allowing for a typo.
func isStatsLike(name string) bool {
	return resembles(name, "stats") || resembles(name, "stats-auth") || resembles(name, "stats_auth")
}

// resembles reports whether one slip of the hand, and case, are all that part a name from a keyword.
func resembles(name, keyword string) bool {
	if len(name) < len(keyword)-1 || len(name) > len(keyword)+1 {
		return false
	}
	for name != "" && keyword != "" && name[0]|0x20 == keyword[0]|0x20 {
		name, keyword = name[1:], keyword[1:]
	}
	if name == "" || keyword == "" {
		return true
	}
	same := strings.EqualFold
	swapped := len(name) > 1 && len(keyword) > 1 && same(name[:1], keyword[1:2]) && same(name[1:2], keyword[:1])
	return same(name[1:], keyword[1:]) || same(name[1:], keyword) || same(name, keyword[1:]) || swapped && same(name[2:], keyword[2:])
}

// statsLine reads "stats auth USER:PASSWORD" however it is mistyped, since a line that HAProxy
// refuses is the very one that gets quoted.
func (s *scanner) statsLine(name string) {
	w := s.next(s.at)
	switch keyword := strings.ToLower(w.value); {
	case len(name) > len("stats")+1:
		s.login(w)
	case resembles(keyword, "auth") && keyword != "path":
		s.login(s.next(w.end))
	case strings.EqualFold(name, "status"), strings.EqualFold(name, "state"):
	case keyword == "socket", keyword == "uri", keyword == "realm", keyword == "scope", strings.HasPrefix(keyword, "show-"):
	case isPair(w.value):
		s.login(w)
	case s.first:
		if w = s.next(w.end); isPair(w.value) {
			s.login(w)
		}
	}
}

// isPair reports whether a word reads as user:password, and not as an address, a URL or a place in a file.
func isPair(value string) bool {
	user, password, _ := strings.Cut(value, ":")
	password = strings.TrimRight(password, ".,;:)")
	port, _, _ := strings.Cut(password, "/")
	return consistsOf(user, isNameByte) && isLetter(user[0]) && port != "" &&
		(len(port) > len("65535") || !consistsOf(port, isDigit)) && strings.Count(value, ":") < 3 && !strings.Contains(value, "::")
}

// login hides all of a login but the user's name. HAProxy ignores words after the first, so a
// password with a blank in it or before it loads without complaint.
func (s *scanner) login(w word) {
	if isProse(w.value) {
		return
	}
	cut := strings.IndexByte(w.value, ':')
	if cut < 0 && w.value != "" && isLetter(w.value[0]) {
		cut = strings.IndexAny(strings.TrimRight(w.value, ",;"), ";=/, ")
	}
	if cut >= 0 {
		s.hide(w, cut+1)
	}
	if more := s.next(w.end); s.first || s.endsAt(more.end) {
		s.remainingWords(w.end)
	}
}

// remainingWords hides the words up to the end of a directive or condition, or the start of a sentence.
func (s *scanner) remainingWords(at int) {
	for !s.endsAt(at) {
		w := s.next(at)
		if w.value != ":" && isProse(w.value) || strings.HasPrefix(w.value, "{%") {
			return
		}
		if at = w.end; w.value != ":" {
			s.hide(w, 0)
		}
	}
}

// remark reads a secret that a person has noted in a comment, and reports whether there was one.
func (s *scanner) remark(name string) bool {
	before := len(s.found)
	switch label := strings.ToLower(name); label {
	case "password", "passwd", "passphrase", "pw", "pwd":
		s.notedValue(true)
	case "pass", "secret", "token", "apikey", "api-key":
		s.notedValue(false)
	case "login", "logins", "credential", "credentials", "creds", "auth", "account", "user":
		s.notedPair()
	case "admin", "root":
		if strings.HasPrefix(s.line[s.at:s.limit], ":") {
			if w := s.readOnce(s.at - len(name)); isPair(w.value) {
				s.hide(w, len(name)+1)
			}
		}
	}
	return len(s.found) > before
}

// readOnce reads a word that the walk is inside of. It passes over a long one, as reading that again
// from each name inside it would take quadratic time.
func (s *scanner) readOnce(start int) word {
	w := s.read(start, "")
	if len(w.value) > maxQuoted {
		s.at = max(s.at, w.end)
	}
	return w
}

// afterLabel reads the word that follows a label, and reports whether ":" or "=" came between.
func (s *scanner) afterLabel(end int) (w word, assigned bool) {
	if at := s.skipBlanks(end); at < s.limit && (s.line[at] == ':' || s.line[at] == '=') {
		return s.readOnce(s.skipBlanks(at + 1)), true
	}
	return s.next(end), false
}

// notedValue reads "password [for NAME] [is] SECRET". Certain says that the label has no other meaning.
func (s *scanner) notedValue(certain bool) {
	w, assigned := s.afterLabel(s.at)
	if w.value == "for" {
		owner := s.next(w.end)
		w, assigned = s.afterLabel(owner.end)
		assigned = assigned || strings.HasSuffix(owner.value, ":")
	}
	direct := true
	for range 2 {
		if w.value == "is" || w.value == "was" || w.value == "now" || w.value == "changed" || w.value == "to" {
			w, direct = s.next(w.end), false
		}
	}
	value := strings.TrimRight(w.value, ".,;:)")
	if value == "" || value[0] == '/' || value[0] == '(' || strings.Contains(value, "://") || strings.EqualFold(value, "haproxy") && !assigned {
		return
	}
	last := s.endsAt(w.end)
	if certain && (looksRandom(value) || assigned || last && direct && !followsPassword(value)) ||
		assigned && (last || looksRandom(value)) || len(value) >= 16 && looksRandom(value) && last {
		s.argument(w)
	}
}

// followsPassword reports whether a word commonly ends a remark about a password.
func followsPassword(word string) bool {
	switch word {
	case "file", "below", "above", "protected", "protection", "authentication", "auth", "hash", "only", "too", "first", "later", "needed":
		return true
	}
	return false
}

// notedPair reads "login [for the page] USER:PASSWORD".
func (s *scanner) notedPair() {
	const reach = 4
	w, _ := s.afterLabel(s.at)
	for range reach {
		if isPair(w.value) {
			s.afterColon(w)
			return
		}
		w = s.next(w.end)
	}
}
