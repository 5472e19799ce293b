// Package selector is Calico's label selector language, to which Kubernetes selectors also compile.
package selector

import (
	"slices"
	"strings"

	"fairway/internal/kube"
)

// Op is the kind of a selector node.
type Op int

// The kinds of node. "!=" and "not in" are a Not around an In, which is why they hold when the key is absent.
const (
	All Op = iota
	Global
	Has
	In
	Contains
	StartsWith
	EndsWith
	Not
	And
	Or
)

// Selector is an expression. It is never changed once made. A nil Selector is a field that was not set.
type Selector struct {
	Op     Op
	Key    string
	Values []string
	Terms  []*Selector
}

// Everything is all().
func Everything() *Selector { return &Selector{Op: All} }

// HasKey is has(key).
func HasKey(key string) *Selector { return &Selector{Op: Has, Key: key} }

// OneOf is key in {values}.
func OneOf(key string, values ...string) *Selector {
	return &Selector{Op: In, Key: key, Values: values}
}

// Negate is !s.
func Negate(s *Selector) *Selector { return &Selector{Op: Not, Terms: []*Selector{s}} }

// AllOf joins the selectors that are set with &&. It is nil if none is.
func AllOf(selectors ...*Selector) *Selector {
	var terms []*Selector
	for _, s := range selectors {
		if s != nil {
			terms = append(terms, s.Conjuncts()...)
		}
	}
	switch len(terms) {
	case 0:
		return nil
	case 1:
		return terms[0]
	}
	return &Selector{Op: And, Terms: terms}
}

// Conjuncts are the parts that must all hold.
func (s *Selector) Conjuncts() []*Selector {
	if s.Op == And {
		return s.Terms
	}
	return []*Selector{s}
}

// Matches evaluates the selector.
func (s *Selector) Matches(labels kube.Labels) bool {
	switch s.Op {
	case All, Global:
		return true
	case Not:
		return !s.Terms[0].Matches(labels)
	case And:
		return !slices.ContainsFunc(s.Terms, func(t *Selector) bool { return !t.Matches(labels) })
	case Or:
		return slices.ContainsFunc(s.Terms, func(t *Selector) bool { return t.Matches(labels) })
	}
	value, present := labels[s.Key]
	return present && s.Accepts(value)
}

// Accepts evaluates a test of one key, on a value that is present.
func (s *Selector) Accepts(value string) bool {
	switch s.Op {
	case In:
		return slices.Contains(s.Values, value)
	case Contains:
		return strings.Contains(value, s.Values[0])
	case StartsWith:
		return strings.HasPrefix(value, s.Values[0])
	case EndsWith:
		return strings.HasSuffix(value, s.Values[0])
	}
	return true
}

// Map rebuilds the selector with each test, all() and global() replaced.
func (s *Selector) Map(replace func(leaf *Selector) *Selector) *Selector {
	if s == nil {
		return nil
	}
	if len(s.Terms) == 0 {
		return replace(s)
	}
	mapped := &Selector{Op: s.Op, Terms: make([]*Selector, len(s.Terms))}
	for i, term := range s.Terms {
		mapped.Terms[i] = term.Map(replace)
	}
	return mapped
}

// Prefixed puts a prefix before every key.
func (s *Selector) Prefixed(prefix string) *Selector {
	return s.Map(func(leaf *Selector) *Selector {
		if leaf.Key == "" {
			return leaf
		}
		return &Selector{Op: leaf.Op, Key: prefix + leaf.Key, Values: leaf.Values}
	})
}

// Replacing puts another selector in place of each all() or each global().
func (s *Selector) Replacing(op Op, by *Selector) *Selector {
	return s.Map(func(leaf *Selector) *Selector {
		if leaf.Op == op {
			return by
		}
		return leaf
	})
}

// Uses reports whether any node is of this kind.
func (s *Selector) Uses(op Op) bool {
	return s != nil && (s.Op == op || slices.ContainsFunc(s.Terms, func(t *Selector) bool { return t.Uses(op) }))
}

// String writes the selector so that Parse reads it back.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	switch s.Op {
	case All:
		return "all()"
	case Global:
		return "global()"
	case Has:
		return "has(" + s.Key + ")"
	case In:
		return s.membership(" == ", " in ")
	case Not:
		if inner := s.Terms[0]; inner.Op == In {
			return inner.membership(" != ", " not in ")
		}
		return "!" + s.Terms[0].grouped()
	case And, Or:
		parts := make([]string, len(s.Terms))
		for i, term := range s.Terms {
			parts[i] = term.grouped()
		}
		if s.Op == And {
			return strings.Join(parts, " && ")
		}
		return strings.Join(parts, " || ")
	}
	return s.Key + [...]string{Contains: " contains ", StartsWith: " starts with ", EndsWith: " ends with "}[s.Op] + quote(s.Values[0])
}

func (s *Selector) grouped() string {
	if s.Op == And || s.Op == Or {
		return "(" + s.String() + ")"
	}
	return s.String()
}

func (s *Selector) membership(one, many string) string {
	if len(s.Values) == 1 {
		return s.Key + one + quote(s.Values[0])
	}
	quoted := make([]string, len(s.Values))
	for i, value := range s.Values {
		quoted[i] = quote(value)
	}
	return s.Key + many + "{" + strings.Join(quoted, ", ") + "}"
}

func quote(value string) string {
	if strings.Contains(value, "'") {
		return `"` + value + `"`
	}
	return "'" + value + "'"
}
