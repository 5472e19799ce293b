package watch

import (
	"slices"
	"testing"
	"time"
)

func TestAWarningThatBecomesAnErrorIsNotCleared(t *testing.T) {
	slow := []condition{{key: "a", fault: "deadline", severity: "warning", text: "slow"}}
	down := []condition{{key: "b", fault: "deadline", severity: "error", text: "down"}}
	a := alarms{confirm: 1}
	got := slices.Concat(a.update(slow), a.update(down), a.update(slow), a.update(nil))
	if want := []string{"warning  slow", "error    down", "warning  slow", "cleared  down", "cleared  slow"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARepairedDeadlineEndsTheEarlyWarning(t *testing.T) {
	for _, c := range []struct {
		seconds  float64
		deadline time.Duration
		warns    bool
	}{{8.01, 16 * time.Second, false}, {8.1, 16 * time.Second, true}, {0.21, 400 * time.Millisecond, true}} {
		if pastHalf(c.seconds, c.deadline) != c.warns {
			t.Errorf("%+v", c)
		}
	}
}
