package kube

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// MaxFileSize is the size limit of one file of manifests.
	MaxFileSize = 256 << 20
	// MaxDepth is how deeply a manifest may nest.
	MaxDepth = 200
	// Aliases may make a document this many times larger than it is written.
	maxExpansion = 20
	freeNodes    = 10000
	// A long text counts as many nodes, since a selector is parsed wherever it stands.
	bytesPerNode = 16
)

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
	total := 1 + len(node.Value)/bytesPerNode
	if m.written += total; depth > MaxDepth {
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
	for i, child := range node.Content {
		// Indentation of such spaces is valid YAML, in which every field is at the top.
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Style == 0 && strings.Contains(child.Value, noBreakSpace) {
			return 0, fmt.Errorf("line %d is misread. %s", child.Line, noBreakAdvice)
		}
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
