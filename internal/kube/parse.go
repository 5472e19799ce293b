package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"fairway/internal/source"
)

const (
	// MaxFileSize is the size limit of one file of manifests.
	MaxFileSize = 256 << 20
	// MaxDepth is how deeply a manifest may nest.
	MaxDepth = 200
	// Aliases may make a document this many times larger than it is written.
	maxExpansion = 20
	freeNodes    = 10000
)

var (
	manifestMark = regexp.MustCompile(`(?m)(^[ -]*|[{,]\s*|^\s+)["']?(apiVersion|kind)["']?\s*:`)
	// pastedLine is a shell prompt or a code fence, which only a paste has.
	pastedLine = regexp.MustCompile("(?m)^(```.*|\\$ .*|PS [^>\n]*> .*|\\[?[\\w.-]+@[\\w.-]+[: ][^#$\n]*[#$]( .*)?)\r?$")
	yamlLine   = regexp.MustCompile(`\b(?:line |L)(\d+)`)
)

// LooksLikeManifest reports whether text is meant to hold Kubernetes objects, even if it is broken.
func LooksLikeManifest(text string) bool {
	const head = 1 << 20
	return strings.Contains(text, "kind") && manifestMark.MatchString(text[:min(len(text), head)])
}

// SyntaxError is a file that cannot be parsed.
type SyntaxError struct {
	At      source.Cite
	Message string
}

func (e *SyntaxError) Error() string { return e.At.Place() + ": " + e.Message }

// documents yields each YAML document of a file, or each of several JSON values in a row.
func documents(f *source.File, yield func(Value)) error {
	text := f.Text
	if strings.Contains(text, "$ ") || strings.Contains(text, "```") || strings.Contains(text, "# ") && strings.Contains(text, "@") || strings.HasPrefix(text, "PS ") {
		text = pastedLine.ReplaceAllString(text, "---")
	}
	if parts := jsonValues(text); len(parts) > 0 {
		offset := 0
		for _, part := range parts {
			if err := decodeStream(f, strings.ReplaceAll(part, "\t", " "), offset, yield); err != nil {
				return err
			}
			offset += strings.Count(part, "\n")
		}
		return nil
	}
	return decodeStream(f, text, 0, yield)
}

// jsonValues splits text that is nothing but JSON values. YAML takes only one, and no tab before it.
func jsonValues(text string) []string {
	if trimmed := strings.TrimSpace(text); !strings.HasPrefix(trimmed, "{") && !strings.HasPrefix(trimmed, "[") {
		return nil
	}
	var parts []string
	decoder, start := json.NewDecoder(strings.NewReader(text)), int64(0)
	for decoder.More() {
		if decoder.Decode(new(json.RawMessage)) != nil {
			return nil
		}
		parts, start = append(parts, text[start:decoder.InputOffset()]), decoder.InputOffset()
	}
	if strings.TrimSpace(text[start:]) != "" {
		return nil
	}
	return parts
}

func decodeStream(f *source.File, text string, offset int, yield func(Value)) error {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(f, offset, err)
		}
		if len(document.Content) == 0 {
			continue
		}
		root := document.Content[0]
		if err := (&measure{sizes: map[*yaml.Node]int{}}).check(root); err != nil {
			return &SyntaxError{source.Cite{File: f.Name, Line: root.Line + offset}, err.Error()}
		}
		yield(Value{file: f, offset: offset}.child(root, root.Line))
	}
}

func syntaxError(f *source.File, offset int, err error) error {
	e := &SyntaxError{source.Cite{File: f.Name}, "it is not valid YAML: " + err.Error()}
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		e.At.Line, e.Message = min(load.Mark.Line+offset, f.LineCount()), "it is not valid YAML: "+load.Message
		if load.ContextMark.Line > 0 && load.ContextMark.Line != load.Mark.Line {
			e.Message += fmt.Sprintf(" (%s, from line %d)", load.ContextMsg, load.ContextMark.Line+offset)
		}
	} else if m := yamlLine.FindStringSubmatch(err.Error()); m != nil {
		_, _ = fmt.Sscan(m[1], &e.At.Line)
	}
	if strings.Contains(f.Text, "{{") {
		e.Message += ". If it is a template, pass the output of helm template"
	}
	return e
}

// measure counts a document's nodes as written and as its aliases expand, without expanding them.
type measure struct {
	written int
	// sizes holds the anchored nodes. One that is still being measured has size 0.
	sizes map[*yaml.Node]int
}

func (m *measure) check(root *yaml.Node) error {
	expanded, err := m.size(root, 0)
	if err == nil && expanded > freeNodes+maxExpansion*m.written {
		err = fmt.Errorf("its aliases make it more than %d times as large as it is written", maxExpansion)
	}
	return err
}

func (m *measure) size(node *yaml.Node, depth int) (int, error) {
	if m.written++; depth > MaxDepth {
		return 0, fmt.Errorf("it is nested more than %d deep", MaxDepth)
	}
	if node.Kind == yaml.AliasNode {
		size, seen := m.sizes[node.Alias]
		if !seen || size == 0 {
			return 0, errors.New("an alias refers to itself, or to another document")
		}
		return size, nil
	}
	if node.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle && len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode {
		return 0, fmt.Errorf("line %d has a template expression: pass the output of helm template", node.Line)
	}
	if node.Anchor != "" {
		m.sizes[node] = 0
	}
	const ceiling = 1 << 40
	total := 1
	for _, child := range node.Content {
		size, err := m.size(child, depth+1)
		if err != nil {
			return 0, err
		}
		total = min(total+size, ceiling)
	}
	if node.Anchor != "" {
		m.sizes[node] = total
	}
	return total, nil
}
