package spec

// Condition is the "if" or "unless" of a rule.
type Condition struct{}

// Holds reports whether the condition is met. A nil condition always is.
func (c *Condition) Holds(Facts) bool { return c == nil }
