package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// BuildFairway builds the binary into dir as a release does, so that both share what is compiled.
func BuildFairway(dir string) (string, error) {
	binary := filepath.Join(dir, "fairway")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "fairway/cmd/fairway")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w: %s", err, out)
	}
	return binary, nil
}
