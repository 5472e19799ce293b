package kube

import (
	"iter"
	"strconv"

	"go.yaml.in/yaml/v4"

	"fairway/internal/source"
)

// Value is a part of a manifest, with its place. The zero Value is a field that is absent or null,
// and every method works on it.
type Value struct {
	node *yaml.Node
	file *source.File
	// line is that of the value's key, if it has one.
	line int
	// offset is the number of lines before the document that the parser saw.
	offset int
}

func (v Value) child(node *yaml.Node, line int) Value {
	for node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" {
		return Value{}
	}
	return Value{node, v.file, line + v.offset, v.offset}
}

// IsSet reports whether the field is there and not null.
func (v Value) IsSet() bool { return v.node != nil }

// IsMap, IsList and IsText tell what kind of value it is.
func (v Value) IsMap() bool  { return v.IsSet() && v.node.Kind == yaml.MappingNode }
func (v Value) IsList() bool { return v.IsSet() && v.node.Kind == yaml.SequenceNode }
func (v Value) IsText() bool { return v.IsSet() && v.node.Kind == yaml.ScalarNode }

// At is the line on which the value, or its key, stands.
func (v Value) At() source.Span {
	if !v.IsSet() {
		return source.Span{}
	}
	return v.file.LineSpan(v.line)
}

// Text is a scalar as written, or "".
func (v Value) Text() string {
	if !v.IsText() {
		return ""
	}
	return v.node.Value
}

// Int is a scalar's value as a whole number, quoted or not.
func (v Value) Int() (int, bool) {
	n, err := strconv.Atoi(v.Text())
	return n, err == nil
}

// True reports whether the value is true, in any of the spellings that Kubernetes reads.
func (v Value) True() bool {
	switch v.Text() {
	case "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true
	}
	return false
}

// Get follows a path of keys. Of two equal keys the later wins, as for kubectl without validation.
func (v Value) Get(path ...string) Value {
	for _, want := range path {
		var found Value
		for key, value := range v.entries {
			if key.Value == want {
				found = v.child(value, key.Line)
			}
		}
		v = found
	}
	return v
}

// entries yields a map's keys and values, with those of a "<<" merge first.
func (v Value) entries(yield func(key, value *yaml.Node) bool) {
	if !v.IsMap() {
		return
	}
	content := v.node.Content
	for i := 0; i+1 < len(content); i += 2 {
		if content[i].Value != "<<" {
			continue
		}
		merged := v.child(content[i+1], 0)
		sources := append(merged.Items(), merged)
		for j := len(sources) - 1; j >= 0; j-- {
			for key, value := range sources[j].entries {
				if !yield(key, value) {
					return
				}
			}
		}
	}
	for i := 0; i+1 < len(content); i += 2 {
		if content[i].Value != "<<" && !yield(content[i], content[i+1]) {
			return
		}
	}
}

// repeated is the second value of a key that is written twice in one map.
func (v Value) repeated(key string) Value {
	seen := false
	for i := 0; v.IsMap() && i+1 < len(v.node.Content); i += 2 {
		if k := v.node.Content[i]; k.Value == key && seen {
			return v.child(v.node.Content[i+1], k.Line)
		} else if k.Value == key {
			seen = true
		}
	}
	return Value{}
}

// Fields yields a map's entries, without those that a later one overrides.
func (v Value) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		overrides := map[string]int{}
		for key := range v.entries {
			overrides[key.Value]++
		}
		for key, value := range v.entries {
			if overrides[key.Value]--; overrides[key.Value] == 0 && !yield(key.Value, v.child(value, key.Line)) {
				return
			}
		}
	}
}

// Items are a list's elements.
func (v Value) Items() []Value {
	if !v.IsList() {
		return nil
	}
	items := make([]Value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(node, node.Line)
	}
	return items
}

// Texts are a list's scalars.
func (v Value) Texts() []string {
	var texts []string
	for _, item := range v.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Labels are names with values, as on an object or in a selector.
type Labels map[string]string

// Labels reads a map of scalars. It is never nil.
func (v Value) Labels() Labels {
	labels := Labels{}
	for key, value := range v.entries {
		labels[key.Value] = v.child(value, key.Line).Text()
	}
	return labels
}

// Has reports whether every one of the wanted labels is there.
func (l Labels) Has(wanted Labels) bool {
	for key, value := range wanted {
		if got, ok := l[key]; !ok || got != value {
			return false
		}
	}
	return true
}
