//go:build linux

package e2e

import (
	"os/exec"
	"strings"

	"fairway/internal/lab"
)

// A repair carries out a finding's fix, and leaves HAProxy running the result.
type repair func(*scene, finding)

func patchAndLoad(s *scene, f finding) {
	s.t.Helper()
	patch := exec.Command(lab.Need(s.t, "patch"), "--batch", "--forward", "--fuzz=0", s.haproxy.ConfigPath)
	patch.Stdin = strings.NewReader(f.Fix.Diff)
	if output, err := patch.CombinedOutput(); err != nil {
		s.t.Fatalf("patch: %v\n%s\n%s", err, output, f.Fix.Diff)
	}
	s.load()
}
