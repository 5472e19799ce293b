package spec

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Condition is the "if" or "unless" of a rule.
type Condition struct {
	// alternatives are joined by "or", and the terms of each by "and".
	alternatives [][]term
	unless       bool
	// exceptions are the conditions of earlier rules, any of which keeps this one from holding.
	exceptions []*Condition
}

// term is an ACL in a condition. It has one test for each line of that name, and any may match.
type term struct {
	tests   []test
	negated bool
}

// test is a sample fetch with its patterns. Facts go by value so that they stay on the stack.
type test func(Facts) bool

// Holds reports whether the condition is met. A nil condition always is.
func (c *Condition) Holds(f Facts) bool {
	if c == nil {
		return true
	}
	if slices.ContainsFunc(c.exceptions, func(e *Condition) bool { return e.Holds(f) }) {
		return false
	}
	fails := func(t term) bool {
		return slices.ContainsFunc(t.tests, func(matches test) bool { return matches(f) }) == t.negated
	}
	return c.unless != slices.ContainsFunc(c.alternatives, func(all []term) bool { return !slices.ContainsFunc(all, fails) })
}

// except returns a condition that holds where c does and none of the others.
func (c *Condition) except(others []*Condition) *Condition {
	if len(others) == 0 {
		return c
	}
	narrowed := Condition{unless: true}
	if c != nil {
		narrowed = *c
	}
	narrowed.exceptions = slices.Concat(narrowed.exceptions, others)
	return &narrowed
}

type numberRange struct{ least, most int64 }

func inRanges(ranges []numberRange, n int64) bool {
	return slices.ContainsFunc(ranges, func(r numberRange) bool { return r.least <= n && n <= r.most })
}

// inNetworks tries an IPv4 address in both of its forms, as HAProxy does.
func inNetworks(networks []netip.Prefix, ip netip.Addr) bool {
	plain, mapped := ip.Unmap().WithZone(""), netip.AddrFrom16(ip.As16())
	return ip.IsValid() && slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(plain) || n.Contains(mapped) })
}

// namePattern is one pattern for a server name.
type namePattern struct {
	method, text string
	// fold lowers the name before it is compared.
	fold   bool
	regexp *regexp.Regexp
}

// domainDelimiters bound the part of a name that "-m dom" matches.
const domainDelimiters = "/?.:"

func (p namePattern) matches(name string) bool {
	last := len(name) - len(p.text)
	switch p.method {
	case "reg":
		return p.regexp.MatchString(name)
	case "str":
		return last == 0 && p.standsAt(name, 0)
	case "beg":
		return last >= 0 && p.standsAt(name, 0)
	case "end":
		return last >= 0 && p.standsAt(name, last)
	}
	bounds := func(i int) bool { return i < 0 || i == len(name) || strings.IndexByte(domainDelimiters, name[i]) >= 0 }
	for i := 0; i <= last; i++ {
		if p.standsAt(name, i) && (p.method == "sub" || bounds(i-1) && bounds(i+len(p.text))) {
			return true
		}
	}
	return false
}

func (p namePattern) standsAt(name string, start int) bool {
	for i := range len(p.text) {
		c := name[start+i]
		if p.fold && 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != p.text[i] {
			return false
		}
	}
	return true
}
