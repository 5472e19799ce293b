//go:build linux

// Package e2e runs the fairway binary, as a user would, on incidents made with real etcd,
// kube-apiserver, HAProxy and kubectl.
package e2e

import (
	"flag"
	"log"
	"os"
	"testing"

	"fairway/internal/lab"
)

// binaryVariable names the binary under test. It is built here unless the caller sets it.
const binaryVariable = "FAIRWAY_BINARY"

func TestMain(m *testing.M) {
	if pauseAt, ok := os.LookupEnv(pauseVariable); ok {
		os.Exit(runPausing(pauseAt))
	}
	// The incidents mostly wait, so more of them can run at once than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	status, err := buildAndRun(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func buildAndRun(m *testing.M) (int, error) {
	if os.Getenv(binaryVariable) == "" {
		dir, err := os.MkdirTemp("", "fairway")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		binary, err := lab.BuildFairway(dir)
		if err != nil {
			return 0, err
		}
		if err := os.Setenv(binaryVariable, binary); err != nil {
			return 0, err
		}
	}
	return lab.RunIsolated(m), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
