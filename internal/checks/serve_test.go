package checks

import "testing"

func TestEveryCheckOfABalancerSaysHowItBearsOnServe(t *testing.T) {
	t.Parallel()
	left := bearings()
	for _, c := range All() {
		if _, listed := left[c.ID]; listed == c.Network {
			t.Errorf("%s: listed is %v", c.ID, listed)
		}
		delete(left, c.ID)
	}
	if len(left) > 0 {
		t.Errorf("these are no checks: %v", left)
	}
}
