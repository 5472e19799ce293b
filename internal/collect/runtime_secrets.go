package collect

import (
	"path"
	"regexp"
	"strings"

	"fairway/internal/redact"
)

// A secret in an argument or a runtime's settings has no shape to be told by. So these files keep
// only what is known to be harmless, on the lines that it had.

var (
	argumentWord = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.|[^\s"'\[\],\\]+`)
	harmlessWord = regexp.MustCompile(`^(-|[|>][-+]?|&&|[;&{}]|exec|ulimit|prlimit|(ba|da|a)?sh|docker-entrypoint\.sh|haproxy[\d.-]*|fairway|serve|--drain-timeout=\d+m?s|-[A-Za-z]{1,2}|--|--[a-z][a-z-]*|--nofile=[\d:]+)$`)
	takesNumber  = regexp.MustCompile(`^-([nNm]|[HS]n|s[ft])$`)
	plainNumber  = regexp.MustCompile(`^\d+;?$`)
	takesPath    = regexp.MustCompile(`^(|-|-[fCSx]|--|--file|serve|exec|&&|.*;|.*\.(sh|cfg))$`)
	plainPath    = regexp.MustCompile(`^(/[\w.@-]+)+/?;?$|^[\w./@-]+\.(cfg|conf|pid|sock);?$`)
)

// safeArguments masks every word of a command but its program, its flags, and the paths and numbers
// that HAProxy's flags take.
func safeArguments(text string) string {
	before := ""
	return argumentWord.ReplaceAllStringFunc(text, func(word string) string {
		if word[0] == '\\' || word == "-" {
			return word
		}
		after := before
		before = word
		isFile := plainPath.MatchString(word) && (takesPath.MatchString(after) || path.Ext(word) == ".pid" || path.Base(word) == "haproxy" || path.Base(word) == "fairway")
		if isFile || harmlessWord.MatchString(word) || takesNumber.MatchString(after) && plainNumber.MatchString(word) {
			return word
		}
		return redact.Mask
	})
}

// safeCommandLine puts each argument on a line.
func safeCommandLine(cmdline string) string {
	program, rest, _ := strings.Cut(strings.TrimRight(cmdline, "\x00"), "\x00")
	// A program that sets its own title has all of it in the first argument.
	program, title, _ := strings.Cut(program, " ")
	return strings.TrimSpace(program+" "+safeArguments(title)) + "\n" + safeArguments(strings.NewReplacer("\n", " ", "\x00", "\n").Replace(rest))
}

var (
	privateField = regexp.MustCompile(`(?m)(?:^|[\s{,])["']?((?i:envs?|args|command|cmd|entrypoint|createcommand|test|hooks|httpheaders|annotations|labels|logconfig|log))["']?[ \t]*:[ \t]*`)
	runtimeLabel = regexp.MustCompile(`"(io\.kubernetes\.(cri|cri-o|pod|container|sandbox|docker)\.[\w-]+|io\.container\.manager|nerdctl/name)"\s*:\s*"[^"\\]*"`)
)

// safeDocument is a manifest, an OCI spec or inspect output without environment, arguments or
// annotations. What cannot be made safe comes back empty.
func safeDocument(text string) string {
	var kept strings.Builder
	done := 0
	for _, m := range privateField.FindAllStringSubmatchIndex(text, -1) {
		if m[2] < done {
			continue
		}
		start := m[1]
		end, empty := valueEnd(text, m[2], start, false)
		if end == start {
			continue
		}
		value := text[start:end]
		switch key := strings.ToLower(text[m[2]:m[3]]); {
		case key == "args" || key == "command" || key == "cmd":
			value = safeArguments(value)
		case value[0] == '*' || strings.Contains(value, "*") && yamlAlias.MatchString(value) && key == "env":
			// The secret stands elsewhere, under any key.
			return ""
		case key == "annotations" || key == "labels":
			empty = "{" + strings.Join(runtimeLabel.FindAllString(value, -1), ",") + "}"
			fallthrough
		default:
			if value = empty + strings.Repeat("\n", strings.Count(value, "\n")); text[start-1] == ':' && text[start-2] != '"' {
				value = " " + value
			}
		}
		kept.WriteString(text[done:start] + value)
		done = end
	}
	safe, err := scrub(kept.String() + text[done:])
	if err != nil {
		return ""
	}
	return safe
}

func keepLines(text string, keep func(line string) bool) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if !keep(strings.TrimSpace(line)) {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}

var (
	unitLine = regexp.MustCompile(`^(\[\w+\]|LimitNOFILE\s*=\s*\S*)$`)
	tomlLine = regexp.MustCompile(`^(\[plugins[\w."'-]*\]|(base_runtime_spec|disabled_plugins|default_ulimits)\s*=.*|"nofile=[\d:-]+",?)$`)
)

func safeUnit(text string) string { return keepLines(text, unitLine.MatchString) }

func safeTOML(text string) string { return keepLines(text, tomlLine.MatchString) }

var ulimitsField = regexp.MustCompile(`"default-ulimits"\s*:\s*`)

// onlyUlimits is Docker's daemon.json without its proxies and log drivers.
func onlyUlimits(text string) string {
	m := ulimitsField.FindStringIndex(text)
	if m == nil || !strings.HasPrefix(text[m[1]:], "{") {
		return ""
	}
	return "{" + strings.Repeat("\n", strings.Count(text[:m[0]], "\n")) + text[m[0]:flowEnd(text, m[1])] + "}\n"
}
