package main

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// A stamp is what Go records of the commit. Every name and date in a release comes from it.
type stamp struct {
	// version is the tag without its v, or else 0.0.0-DATE-COMMIT.
	version  string
	revision string
	time     time.Time
}

type binary struct {
	target
	path string
	data []byte
}

func (r *release) compile(t target) (binary, error) {
	log.Print("building ", t)
	b := binary{target: t, path: filepath.Join(r.work, "fairway-"+t.os+"-"+t.arch)}
	if _, err := r.goCommand(t, "build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", b.path, "./cmd/fairway"); err != nil {
		return b, err
	}
	found, err := stampOf(b.path)
	if err != nil {
		return b, err
	}
	if r.version != "" && found.version != r.version {
		return b, fmt.Errorf("the clone went from %s to %s during the build: run it again", r.version, found.version)
	}
	r.stamp = found
	b.data, err = os.ReadFile(b.path)
	return b, err
}

// goCommand overrides each setting of the builder's that would change the binary.
func (r *release) goCommand(t target, args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = r.source
	// An empty value would let the builder's go env file decide.
	cmd.Env = append(os.Environ(), "GOOS="+t.os, "GOARCH="+t.arch, "CGO_ENABLED=0",
		"GOFLAGS=-mod=readonly", "GOWORK=off", "GOAMD64=v1", "GOARM64=v8.0", "GOFIPS140=off", "GOEXPERIMENT=")
	return outputOf(cmd)
}

func outputOf(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", filepath.Base(cmd.Path), cmd.Args[1], err)
	}
	return output, nil
}

func stampOf(path string) (stamp, error) {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return stamp{}, err
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if experiments := settings["GOEXPERIMENT"]; experiments != "" {
		return stamp{}, fmt.Errorf("go builds with GOEXPERIMENT=%s: run go env -u GOEXPERIMENT", experiments)
	}
	version, tagged := strings.CutPrefix(info.Main.Version, "v")
	date, err := time.Parse(time.RFC3339, settings["vcs.time"])
	if !tagged || err != nil {
		return stamp{}, errors.New("the version comes from git, and Go found no commit: build from a git clone")
	}
	return stamp{version, settings["vcs.revision"], date}, nil
}
