package cli_test

import (
	"strings"
	"testing"
)

func TestProbeRefusesFlagsThatItCannotHonour(t *testing.T) {
	for flags, want := range map[string]string{
		"--probe -f manifests":           "live cluster",
		"--probe --fix":                  "only YAML",
		"--probe --labels app=web":       "the pod as it is",
		"--probe --probe-timeout 0s":     "whole seconds",
		"--probe --probe-timeout 1500ms": "whole seconds",
		"--probe-container app":          "need --probe",
	} {
		t.Setenv("KUBECONFIG", t.TempDir())
		if _, errs, status := fairway(t, "", strings.Fields("why shop/web shop/db 80 "+flags)...); status != 2 || !strings.Contains(errs, want) {
			t.Errorf("%s: exit status %d: %s", flags, status, errs)
		}
	}
}
