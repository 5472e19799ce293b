package redact

import "strings"

// match tries the name that ends at s.at, written after some dashes, as the start of a secret.
func (s *scanner) match(name string, dashes int) {
	rest := s.line[s.at:s.limit]
	switch {
	case s.token(name):
	case s.comment && dashes == 0 && s.remark(name):
	case strings.HasPrefix(rest, "://"):
		s.userinfo()
	case dashes == 1 && name == "u", dashes > 1 && (name == "user" || name == "proxy-user"):
		s.userFlag()
	case strings.HasPrefix(rest, "="):
		s.assignment(name, dashes)
	case strings.HasPrefix(rest, ":"):
		if secretHeader(name) {
			s.headerLine(name)
		} else if s.first && secretKey(name) {
			s.mappingValue()
		}
	case rest == "" && s.quote != 0 && s.first:
		s.quotedKey(name, dashes)
	case dashes > 1:
		if secretKey(name) {
			s.argument(s.next(s.at))
		}
	case isStatsLike(name):
		s.statsLine(name)
	default:
		s.directive(name)
	}
}

// directive handles the keywords of haproxy.cfg, and keepalived's password beside it.
func (s *scanner) directive(name string) {
	switch name {
	case "auth":
		if w := s.next(s.at); s.first && isPair(w.value) {
			s.login(w)
		}
	case "urlp", "url_param", "cook", "req.cook":
		s.fetchMatch(secretParameter)
	case "user":
		s.userlistEntry()
	case "password", "insecure-password":
		w := s.next(s.at)
		alone := s.first && s.endsAt(w.end) && (name != "password" || !consistsOf(strings.TrimRight(w.value, ".,:"), isLetter))
		if alone || isCryptHash(w.value) {
			s.argument(w)
		}
	case "cluster-secret", "dynamic-cookie-key", "auth_pass":
		if w := s.next(s.at); s.endsAt(w.end) || !consistsOf(w.value, isLower) {
			s.argument(w)
		}
	case "setenv", "presetenv":
		if variable := s.next(s.at); SecretName(variable.value) {
			s.argument(s.next(variable.end))
		}
	case "hdr", "set-header", "add-header", "req.hdr", "req.fhdr":
		if strings.HasPrefix(s.line[s.at:s.limit], "(") {
			s.fetchMatch(secretHeader)
		} else if header := s.next(s.at); secretHeader(header.value) {
			s.headerValue(s.next(header.end))
		}
	case "send", "send-lf":
		w := s.next(s.at)
		if command, _, ok := strings.Cut(w.value, " "); ok && (strings.EqualFold(command, "AUTH") || command == "PASS") {
			s.hide(w, len(command)+1)
		}
	case "Bearer", "Basic":
		if at := s.skipHeaderBlanks(s.at); at > s.at {
			if w := s.read(at, "\r\n,\"' "); len(w.value) >= 16 && looksRandom(w.value) {
				s.hide(w, 0)
			}
		}
	case "docker", "podman", "nerdctl":
		s.ownerFlags = true
	case "curl", "etcdctl":
		s.ownerFlags = false
	}
}

func (s *scanner) argument(w word) {
	if !isProse(w.value) && !strings.HasPrefix(w.value, "--") {
		s.hide(w, 0)
	}
}

func (s *scanner) afterColon(w word) {
	if colon := strings.IndexByte(w.value, ':'); colon >= 0 {
		s.hide(w, colon+1)
	}
}

// userlistEntry reads "user NAME [groups LIST] password SECRET [groups LIST]".
func (s *scanner) userlistEntry() {
	keyword := s.next(s.next(s.at).end)
	if keyword.value == "groups" {
		keyword = s.next(s.next(keyword.end).end)
	}
	if keyword.value != "password" && keyword.value != "insecure-password" {
		return
	}
	w := s.next(keyword.end)
	if s.first && s.endsAt(w.end) || s.next(w.end).value == "groups" || !isProse(w.value) {
		s.hide(w, 0)
	}
}

func isCryptHash(value string) bool {
	return len(value) > 12 && value[0] == '$' && strings.Count(value, "$") >= 3
}

func looksRandom(value string) bool {
	return strings.ContainsAny(value, "0123456789=") || strings.ToLower(value[1:]) != value[1:]
}

func isScheme(value string) bool {
	switch strings.ToLower(value) {
	case "bearer", "basic", "token", "digest", "negotiate", "apikey":
		return true
	}
	return false
}

// headerValue hides a header's value given as one word, keeping a scheme such as Bearer.
func (s *scanner) headerValue(w word) {
	switch scheme, _, ok := strings.Cut(w.value, " "); {
	case ok && isScheme(scheme):
		s.hide(w, len(scheme)+1)
	case isScheme(w.value):
		s.argument(s.next(w.end))
	default:
		s.argument(w)
	}
}

// fetchMatch reads an ACL such as "hdr(x-api-key) -m str SECRET" or "urlp(key) SECRET".
func (s *scanner) fetchMatch(isSecret func(name string) bool) {
	fetch := s.line[s.at:min(s.limit, s.at+64)]
	arguments, _, closed := strings.Cut(fetch, ")")
	name, _, _ := strings.Cut(arguments, ",")
	if !closed || !strings.HasPrefix(name, "(") || !isSecret(name[1:]) {
		return
	}
	end := len(arguments) + 1
	if strings.HasPrefix(fetch[end:], ",") {
		// Converters come before the patterns.
		end += max(strings.IndexAny(fetch[end:], " \t"), 0)
	}
	w := s.next(s.at + end)
	for w.value == "-i" || w.value == "-m" || w.value == "str" || w.value == "--" {
		w = s.next(w.end)
	}
	if isScheme(w.value) || strings.HasPrefix(w.value, "-") {
		return
	}
	switch w.value {
	case "found", "len", "reg", "beg", "end", "sub", "}", "table":
	default:
		if s.headerValue(w); !isProse(w.value) {
			s.remainingWords(w.end)
		}
	}
}

// headerLine reads "Name: value" as it stands in option httpchk, curl -H or a dump of a request.
func (s *scanner) headerLine(name string) {
	const lineEnd = "\r\n"
	at := s.skipHeaderBlanks(s.at + 1)
	escaped := strings.Contains(s.line[s.at:at], `\`)
	w := s.read(at, lineEnd)
	switch scheme, _, _ := strings.Cut(w.value, " "); {
	case isScheme(w.value):
		s.argument(s.read(s.skipBlanks(w.end), lineEnd))
	case isScheme(scheme):
		s.hide(w, len(scheme)+1)
	case strings.HasSuffix(strings.ToLower(name), "cookie") && !escaped:
		for strings.Contains(w.value, "=") || w.value == Mask {
			s.hide(w, 0)
			w = s.read(s.skipBlanks(w.end), lineEnd)
		}
	case escaped || s.first && s.endsAt(w.end) || len(w.value) >= 8 && looksRandom(w.value):
		s.argument(w)
	}
	if len(w.value) > maxQuoted {
		// Reading so long a word again from each name inside it would take quadratic time.
		s.at = max(s.at, w.end)
	}
}

func (s *scanner) skipHeaderBlanks(at int) int {
	for at = s.skipBlanks(at); strings.HasPrefix(s.line[at:s.limit], `\ `); {
		at = s.skipBlanks(at + 2)
	}
	return at
}

// mappingValue reads the value of a YAML key. Several words are a sentence.
func (s *scanner) mappingValue() {
	if w := s.next(s.at + 1); s.endsAt(w.end) {
		s.argument(w)
	}
}

// quotedKey reads JSON's `"token": "SECRET"` and `"--token", "SECRET"`.
func (s *scanner) quotedKey(name string, dashes int) {
	separator := ":"
	if dashes > 1 {
		separator = ","
	}
	rest, ok := strings.CutPrefix(s.line[s.limit+1:], separator)
	rest = strings.TrimLeft(rest, " ")
	if !ok || !strings.HasPrefix(rest, `"`) || !secretKey(name) && !secretHeader(name) {
		return
	}
	start := len(s.line) - len(rest)
	if end := closingQuote(s.line, start); end >= 0 && !isProse(s.line[start+1:end]) {
		s.hideRange(start+1, end)
	}
}

// assignment reads a query parameter, --flag=value or NAME=value.
func (s *scanner) assignment(name string, dashes int) {
	start := s.at - len(name) - dashes
	switch {
	case start > 0 && (s.line[start-1] == '?' || s.line[start-1] == '&'):
		if secretParameter(name) {
			s.argument(s.read(s.at+1, "&\r\n\"'"))
		}
	case name == "secret" && dashes == 0:
		// In Kubernetes' logs this names a Secret.
	case secretKey(name), name == strings.ToUpper(name) && SecretName(name):
		s.argument(s.read(s.at+1, ""))
	}
}

// userFlag reads "-u user:password".
func (s *scanner) userFlag() {
	w := s.next(s.at)
	if strings.HasPrefix(s.line[s.at:s.limit], "=") {
		w = s.read(s.at+1, "")
		s.at = w.end
	}
	user, _, _ := strings.Cut(w.value, ":")
	if !s.ownerFlags && !consistsOf(user, isDigit) && !strings.HasPrefix(user, "+") {
		s.afterColon(w)
	}
}

// userinfo reads the password of a URL, or a token in the place of its user.
func (s *scanner) userinfo() {
	const minTokenLength = 20
	start := s.at + len("://")
	authority := s.line[start:s.limit]
	if end := strings.IndexAny(authority, "/ \t\x00\""); end >= 0 {
		authority = authority[:end]
	}
	end := strings.LastIndexByte(authority, '@')
	if end < 0 {
		return
	}
	if colon := strings.IndexByte(authority[:end], ':'); colon >= 0 {
		s.hideRange(start+colon+1, start+end)
	} else if end >= minTokenLength {
		s.hideRange(start, start+end)
	}
	s.at = start + end
}

// token hides a name that is itself a JWT or a kubeadm bootstrap token, whose id is public.
func (s *scanner) token(name string) bool {
	const idLength, secretLength = 6, 16
	start := s.at - len(name)
	name = strings.TrimRight(name, ".")
	if jwt := strings.Index(name, "eyJ"); jwt >= 0 && len(name)-jwt >= 20 && strings.Contains(name[jwt:], ".ey") {
		s.hideRange(start+jwt, start+len(name))
		return true
	}
	if len(name) != idLength+1+secretLength || name[idLength] != '.' {
		return false
	}
	tokenByte := func(c byte) bool { return isLower(c) || isDigit(c) }
	id, private := name[:idLength], name[idLength+1:]
	// Letters alone are more likely a host name, and digits alone a number.
	if !consistsOf(id+private, tokenByte) || consistsOf(private, isLower) || consistsOf(id+private, isDigit) {
		return false
	}
	s.hideRange(start+idLength+1, start+len(name))
	return true
}
