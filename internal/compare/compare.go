// Package compare tells how two processes or containers differ, likeliest cause of trouble first.
package compare

import (
	"cmp"
	"slices"

	"fairway/internal/container"
	"fairway/internal/source"
)

// Side is one of the two, with the name that the user gave it.
type Side struct {
	Name string
	*container.Evidence
}

// Likelihood is how well a difference could explain that one side misbehaves.
type Likelihood string

// The likelihoods, in the order in which they are listed.
const (
	Likely   Likelihood = "likely"
	Possible Likelihood = "possible"
	Unlikely Likelihood = "unlikely"
)

// Value is what one side has. Text is "" if its evidence does not say.
type Value struct {
	Text string
	// Inherited says that the runtime sets no such limit, so that its daemon's applies.
	Inherited bool
	At        source.Cite
}

// Difference is one setting on which the sides disagree.
type Difference struct {
	// Area is "limits", "cgroup", "capabilities", "sysctls", "mounts", "network", "dns" or "program".
	Area, Name string
	A, B       Value
	Likelihood Likelihood
	// Why says what the difference does, and may be empty.
	Why string
}

// Unknown is a setting that one side's evidence has and the other's lacks.
type Unknown struct{ Name, Side string }

// Comparison is the result.
type Comparison struct {
	A, B        Side
	Differences []Difference
	// Same names the settings that were seen on both sides and agree.
	Same    []string
	Unknown []Unknown
	Notes   []string
}

// Of compares two sides.
func Of(a, b Side) *Comparison {
	c := &Comparison{A: a, B: b}
	// Within a likelihood, this is the order.
	for _, area := range []func(){c.limits, c.cgroup, c.mounts, c.network, c.dns, c.capabilities, c.sysctls, c.program} {
		area()
	}
	order := []Likelihood{Likely, Possible, Unlikely}
	slices.SortStableFunc(c.Differences, func(x, y Difference) int {
		return cmp.Compare(slices.Index(order, x.Likelihood), slices.Index(order, y.Likelihood))
	})
	return c
}

// Compared reports whether any setting was seen on both sides.
func (c *Comparison) Compared() bool { return len(c.Differences)+len(c.Same) > 0 }

// add files a setting under what it turns out to be.
func (c *Comparison) add(d Difference) {
	switch {
	case d.A.Text == "" && d.B.Text == "":
	case d.A.Text == "":
		c.lacks(d.Name, "A")
	case d.B.Text == "":
		c.lacks(d.Name, "B")
	case d.A.Text == d.B.Text:
		c.Same = append(c.Same, d.Name)
	default:
		c.Differences = append(c.Differences, d)
	}
}

func (c *Comparison) lacks(name, side string) {
	if u := (Unknown{name, side}); !slices.Contains(c.Unknown, u) {
		c.Unknown = append(c.Unknown, u)
	}
}

// group adds several settings, and names them as one where none differs.
func (c *Comparison) group(name string, settings []Difference) {
	part := &Comparison{}
	for _, d := range settings {
		part.add(d)
	}
	c.Differences = append(c.Differences, part.Differences...)
	if len(part.Same) > 0 && len(part.Differences) == 0 {
		c.Same = append(c.Same, name)
	}
	for _, u := range part.Unknown {
		if part.Compared() {
			c.lacks("some "+name, u.Side)
		} else {
			c.lacks(name, u.Side)
		}
	}
}

func value[T any](f container.Fact[T], text func(T) string) Value {
	if !f.Known() {
		return Value{}
	}
	return Value{Text: text(f.Value), At: f.At}
}

func plain(text string) string { return text }

func (s Side) container() *container.Container { return cmp.Or(s.Container, &container.Container{}) }

func (s Side) process() *container.Process { return cmp.Or(s.Process, &container.Process{}) }

func either[T any](first, second container.Fact[T]) container.Fact[T] {
	if first.Known() {
		return first
	}
	return second
}

func sortedUnion(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
