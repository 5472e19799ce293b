package checks_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"fairway/internal/check"
	"fairway/internal/checks"
)

func TestEveryCheckIsDocumented(t *testing.T) {
	all := checks.All()
	known := func(id string) bool { return slices.ContainsFunc(all, func(c check.Check) bool { return c.ID == id }) }
	seen := map[string]bool{}
	for _, c := range all {
		if seen[c.ID] || !regexp.MustCompile(`^[a-z]+(-[a-z]+)*$`).MatchString(c.ID) {
			t.Errorf("id %q is repeated or ill-formed", c.ID)
		}
		seen[c.ID] = true
		if !strings.HasPrefix(c.Page, "# ") || len(c.Summary()) > 80 {
			t.Errorf("%s: the page must start with a heading of at most 80 characters", c.ID)
		}
		for _, heading := range []string{"\n## What goes wrong\n", "\n## How fairway tells\n", "\n## Fix\n"} {
			if !strings.Contains(c.Page, heading) {
				t.Errorf("%s: the page lacks %q", c.ID, strings.TrimSpace(heading))
			}
		}
		for _, id := range c.Explains {
			if !known(id) {
				t.Errorf("%s explains %s, which does not exist", c.ID, id)
			}
		}
	}
}
