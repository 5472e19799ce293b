package phrase_test

import (
	"testing"

	"fairway/internal/phrase"
)

func TestBytes(t *testing.T) {
	for n, want := range map[int64]string{0: "0 B", 1 << 20: "1 MiB", 640e6: "610 MiB", 3055108 << 10: "2.9 GiB", 1073741816 * 64: "64 GiB", 1<<30 - 1: "1 GiB"} {
		if got := phrase.Bytes(n); got != want {
			t.Errorf("Bytes(%d) = %s, want %s", n, got, want)
		}
	}
}
