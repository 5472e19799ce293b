package redact

import (
	"slices"
	"strings"
)

// SecretName reports whether an environment variable's name suggests that its value is a secret.
// Names of where a secret is kept, such as TOKEN_FILE, do not.
func SecretName(name string) bool {
	parts := nameParts(name)
	if len(parts) == 0 {
		return false
	}
	switch parts[len(parts)-1] {
	case "file", "path", "dir", "sock", "socket", "name", "user", "username", "port", "host", "ttl",
		"timeout", "enabled", "type", "mode", "method", "length", "realm":
		return false
	case "key", "pwd":
		return len(parts) > 1 && !slices.Contains(parts, "public") && !slices.Contains(parts, "gpg")
	}
	return slices.ContainsFunc(parts, func(part string) bool {
		switch part {
		case "pass", "pw", "auth", "authorization", "credential", "credentials", "creds", "cookie", "jwt", "psk", "bearer":
			return true
		}
		return secretWord(strings.TrimSuffix(part, "s"))
	})
}

// secretKey is the test for flags, parameters and YAML keys. It is narrower than SecretName,
// since --anonymous-auth, topologyKey and secretName hold evidence and no secret.
func secretKey(name string) bool {
	parts := nameParts(name)
	endsIn := func(tail ...string) bool {
		return len(parts) >= len(tail) && slices.Equal(parts[len(parts)-len(tail):], tail)
	}
	return len(parts) > 0 && secretWord(parts[len(parts)-1]) ||
		endsIn("api", "key") || endsIn("access", "key") || endsIn("secret", "key") || endsIn("auth", "key") ||
		endsIn("certificate", "key") || endsIn("key", "data") || len(parts) > 1 && endsIn("pass")
}

// secretParameter is the test for the names of query parameters and cookies.
func secretParameter(name string) bool {
	return secretKey(name) || name == "key" || name == "pass" || name == "pwd" || name == "auth"
}

func secretWord(part string) bool {
	for _, suffix := range [...]string{"password", "passwd", "passphrase", "token", "secret", "apikey"} {
		if strings.HasSuffix(part, suffix) {
			return true
		}
	}
	return false
}

func secretHeader(name string) bool {
	name = strings.ToLower(name)
	switch name {
	case "authorization", "proxy-authorization", "cookie", "set-cookie":
		return true
	}
	if strings.HasPrefix(name, "x-") && (strings.HasSuffix(name, "-auth") || strings.HasSuffix(name, "-key")) {
		return true
	}
	return (name == "apikey" || strings.Contains(name, "-")) && secretKey(name)
}

// nameParts splits STATS_PASSWORD2, stats-password and statsPassword alike, in lower case.
func nameParts(name string) []string {
	var parts []string
	start := 0
	for i := 0; i <= len(name); i++ {
		letter := i < len(name) && isLetter(name[i])
		if letter && (i == 0 || !isUpper(name[i]) || !isLower(name[i-1])) {
			continue
		}
		if i > start {
			parts = append(parts, strings.ToLower(name[start:i]))
		}
		start = i
		if !letter {
			start++
		}
	}
	return parts
}

// isReference reports whether a value only says where the secret comes from.
// HAProxy expands $name inside double quotes alone: elsewhere it may be a password.
func isReference(value string, doubleQuoted bool) bool {
	enclosed := func(opening, closing string) bool {
		return strings.HasPrefix(value, opening) && strings.Index(value, closing) == len(value)-len(closing)
	}
	variable := func(c byte) bool { return isAlphanumeric(c) || c == '_' }
	switch {
	case enclosed("${", "}"):
		return consistsOf(value[2:len(value)-1], variable)
	case enclosed("%[", "]"), enclosed("{{", "}}"), enclosed("<%", "%>"), enclosed("$(", ")"):
		return true
	case len(value) > 1 && value[0] == '$' && !isDigit(value[1]):
		return consistsOf(value[1:], func(c byte) bool { return isUpper(c) || c == '_' || doubleQuoted && variable(c) })
	}
	return false
}

// isProse reports whether a word after a keyword goes on with a sentence or is a plain setting.
func isProse(word string) bool {
	switch strings.TrimRight(word, ".,;:)") {
	case "", "a", "an", "the", "is", "are", "was", "has", "and", "or", "to", "in", "on", "of", "for", "from",
		"with", "as", "if", "unless", "but", "not", "that", "which", "can", "must", "needs", "expects", "requires",
		"takes", "sets", "holds", "keeps", "stores", "instead", "flag", "option", "line", "header", "value", "here",
		"true", "false", "null", "none", "missing", "required", "expired", "invalid", "{", "{}", "[", "[]", "|", "|-", ">", ">-":
		return true
	}
	return false
}

func consistsOf(s string, allowed func(byte) bool) bool {
	for i := range len(s) {
		if !allowed(s[i]) {
			return false
		}
	}
	return s != ""
}

func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLetter(c byte) bool       { return isLower(c) || isUpper(c) }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
func isNameByte(c byte) bool     { return isAlphanumeric(c) || c == '-' || c == '_' || c == '.' }
func isBase64(c byte) bool       { return isAlphanumeric(c) || c == '+' || c == '/' || c == '=' }

// isBlank counts NUL, which separates the words of /proc/PID/cmdline.
func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == 0 }
