package collect

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"fairway/internal/haproxy/syntax"
	"fairway/internal/kube"
	"fairway/internal/model"
	"fairway/internal/source"
)

var (
	// secretField is a key under which a manifest may hold secrets of any shape. The annotations hold whole copies of the object.
	secretField = regexp.MustCompile(`(?m)(?:^|[\s{,])["']?(env|args|command|annotations|httpHeaders|data|stringData|binaryData|kubectl\.kubernetes\.io/last-applied-configuration|kapp\.k14s\.io/original|objectset\.rio\.cattle\.io/applied)["']?[ \t]*:[ \t]*((?:[&!][^\s,]*[ \t]*)*)`)
	yamlAlias   = regexp.MustCompile(`(?m)(?:^|[:\-\[,])[ \t]*\*([\w.-]+)`)
)

func mayHoldManifests(text string) bool {
	return strings.Contains(text, "kind") && (strings.Contains(text, "apiVersion") || strings.Contains(text, "metadata"))
}

// scrubbed passes text through scrub if it may hold manifests. Of a long log, only the start is looked at.
func scrubbed(name string, text io.Reader) io.Reader {
	var held strings.Builder
	n, err := io.Copy(&held, io.LimitReader(text, model.MaxWholeFile+1))
	if err == nil && n > model.MaxWholeFile && model.OpensWithManifests(name, held.String()) {
		if _, err = io.Copy(&held, io.LimitReader(text, kube.MaxFileSize+1-n)); held.Len() > kube.MaxFileSize {
			return failing{fmt.Errorf("it is larger than %d MiB", kube.MaxFileSize>>20)}
		}
	}
	head := held.String()
	if err != nil {
		text = failing{err}
	}
	if mayHoldManifests(head) {
		if head, err = scrub(head); err != nil {
			return failing{err}
		}
	}
	return io.MultiReader(strings.NewReader(head), text)
}

// scrub empties every container's env and probe headers, and every Secret's and ConfigMap's data, except HAProxy's configuration.
// Of arguments and annotations it keeps what fairway reads. It works on the text, so that lines keep their numbers and a paste is covered too.
func scrub(text string) (string, error) {
	var kept strings.Builder
	var aliases []string
	configs := syntax.Find(source.NewFile("", text))
	done := 0
	for _, m := range secretField.FindAllStringSubmatchIndex(text, -1) {
		if m[2] < done {
			continue
		}
		key, start := text[m[2]:m[3]], m[1]
		end, empty := valueEnd(text, m[2], start, strings.Contains(key, "/"))
		value := text[start:end]
		isFlowLog := key == "data" && strings.HasPrefix(text[max(m[2]-1, 0):], "\ndata: {") && strings.Contains(value, `"source_name"`)
		if end == start || isFlowLog || key == "data" && holdsConfig(configs, text, start, end) {
			continue
		}
		for _, alias := range yamlAlias.FindAllStringSubmatch(value, -1) {
			aliases = append(aliases, alias[1])
		}
		kept.WriteString(text[done:start])
		// What has an anchor may be used under any other key.
		if anchored := m[4] < m[5]; !anchored {
			empty = cmp.Or(harmlessPart(key, value), empty)
		}
		if text[start-1] != ' ' && empty[0] != '\n' && empty[0] != '\r' {
			kept.WriteString(" ")
		}
		kept.WriteString(empty + strings.Repeat("\n", strings.Count(value, "\n")-strings.Count(empty, "\n")))
		done = end
	}
	kept.WriteString(text[done:])
	slices.Sort(aliases)
	if slices.ContainsFunc(slices.Compact(aliases), func(name string) bool { return anchoredElsewhere(kept.String(), name) }) {
		return "", errors.New("its env, data, arguments or annotations are an alias of another part, which cannot be left out of a bundle" + model.NoVerdict)
	}
	return kept.String(), nil
}

var commentLine = regexp.MustCompile(`(?m)^[ \t]*#[^\r\n]*`)

// harmlessPart is what may stay of a value, on no more lines than it had. It is empty if nothing may.
func harmlessPart(key, value string) string {
	switch key {
	case "args", "command":
		// Masking can spoil the syntax, as in a template.
		if masked := safeArguments(commentLine.ReplaceAllString(value, "")); yaml.Unmarshal([]byte(masked), new([]string)) == nil {
			return masked
		}
	case "annotations":
		var all kube.Labels
		if yaml.Unmarshal([]byte(value), &all) != nil {
			return ""
		}
		needed := kube.NeededAnnotations(all)
		for name, text := range all {
			if runtimeLabel.MatchString(`"`+name+`": ""`) && !strings.ContainsAny(text, `"\`) {
				needed[name] = text
			}
		}
		// A map of strings always encodes.
		text, _ := json.Marshal(needed)
		return string(text)
	}
	return ""
}

func anchoredElsewhere(text, name string) bool {
	anchors := regexp.MustCompile(`&`+regexp.QuoteMeta(name)+`\s+(\{\}|\[\])?`).FindAllStringSubmatch(text, -1)
	return slices.ContainsFunc(anchors, func(m []string) bool { return m[1] == "" })
}

// holdsConfig cannot hold for a Secret, whose data is base64.
func holdsConfig(configs []*syntax.Document, text string, start, end int) bool {
	return slices.ContainsFunc(configs, func(doc *syntax.Document) bool {
		if key, quoted := strings.CutPrefix(doc.Span.File.Name, "["); quoted {
			return strings.Contains(text[start:end], strings.TrimSuffix(key, "]")) && strings.Contains(text[start:end], `\n`)
		}
		return doc.Embedded && doc.Span.Start >= start && doc.Span.Start < end
	})
}

// valueEnd finds the end of the value of a key, and what to put in its place. A plain scalar, such as the
// label "env: prod", has no extent unless scalars are wanted.
func valueEnd(text string, key, start int, scalars bool) (end int, empty string) {
	if start == len(text) {
		return start, ""
	}
	switch first := text[start]; {
	case first == '[' || first == '{':
		return flowEnd(text, start), map[byte]string{'[': "[]", '{': "{}"}[first]
	case first == '*':
		return start + lengthUpTo(text[start:], ",}] \r\n"), "{}"
	case scalars && (first == '"' || first == '\''):
		return flowEnd(text, start), `""`
	case scalars:
		return blockEnd(text, key, start), `""`
	case strings.IndexByte("\r\n#|>", first) >= 0:
		// In JSON and flow style the value may start on the next line, at any depth.
		if rest := strings.TrimLeft(text[start:], " \t\r\n"); strings.HasPrefix(rest, "[") || strings.HasPrefix(rest, "{") {
			return max(flowEnd(text, len(text)-len(rest)), start), "{}"
		}
		return blockEnd(text, key, start), "{}"
	}
	return start, ""
}

func lengthUpTo(text, stops string) int {
	if i := strings.IndexAny(text, stops); i >= 0 {
		return i
	}
	return len(text)
}

// flowEnd is the end of the bracket or quote that opens at start, or of the text if it never closes.
func flowEnd(text string, start int) int {
	depth, quote := 0, byte(0)
	for i := start; i < len(text); i++ {
		switch c := text[i]; {
		case quote == '"' && c == '\\', quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case (c == '"' || c == '\'') && (i == start || strings.IndexByte(" \t\n:,[{", text[i-1]) >= 0):
			quote = c
		case c == '#' && (text[i-1] == ' ' || text[i-1] == '\n'):
			i += lengthUpTo(text[i:], "\n")
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
		if depth == 0 && quote == 0 {
			return min(i+1, len(text))
		}
	}
	return len(text)
}

// blockEnd is the end of the last line that belongs to a key by its indentation. A list may stand level with its key.
func blockEnd(text string, key, start int) int {
	column := len(strings.TrimRight(text[strings.LastIndexByte(text[:key], '\n')+1:key], `"'`))
	end, at := start, start
	for line := range strings.Lines(text[start:]) {
		content := strings.TrimLeft(line, " \t")
		indent, first := len(line)-len(content), at == start
		at += len(line)
		switch {
		case first || indent > column || indent == column && strings.HasPrefix(content, "-") && !strings.HasPrefix(content, "---"):
			end = at - len(line) + len(strings.TrimRight(line, "\r\n"))
		case strings.TrimSpace(content) != "" && content[0] != '#' && !strings.HasPrefix(content, "{{"):
			return end
		}
	}
	return end
}
