// Command release builds fairway's binaries, packages, image and checksums. The same commit and the same
// Go give the same bytes. It is a module of its own so that the product does not depend on its libraries.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A target is a system and a processor, in Go's words.
type target struct{ os, arch string }

func (t target) String() string { return t.os + "/" + t.arch }

func main() {
	log.SetFlags(0)
	log.SetPrefix("release: ")
	source := flag.String("source", ".", "the `clone` to build")
	output := flag.String("o", "", "the `folder` to write to (default: dist in the clone)")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: scripts/release [-o FOLDER] [OS/ARCH...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	targets, err := chooseTargets(flag.Args())
	if err == nil {
		err = run(*source, cmp.Or(*output, filepath.Join(*source, "dist")), targets)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// chooseTargets keeps to one order, so that the order of the arguments changes no byte.
func chooseTargets(names []string) ([]target, error) {
	var chosen []target
	var known []string
	for _, t := range []target{{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}} {
		if known = append(known, t.String()); len(names) == 0 || slices.Contains(names, t.String()) {
			chosen = append(chosen, t)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no target %q: choose from %s, after any flag", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// A release is one run.
type release struct {
	stamp
	source string
	// work holds all that is made, until nothing more can fail.
	work string
}

func run(source, output string, targets []target) error {
	work, err := os.MkdirTemp("", "fairway-release")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	r := &release{source: source, work: work}
	artifacts, err := r.make(targets)
	if err != nil {
		return err
	}
	if strings.HasSuffix(r.version, "+dirty") {
		log.Print("the clone has changes that are not committed, so nobody else can build these bytes")
	}
	return publish(output, artifacts, os.Stdout)
}

func (r *release) make(targets []target) ([]artifact, error) {
	// This machine's binary writes the man pages and completions, so it is built even if it is not shipped.
	native, err := r.compile(target{runtime.GOOS, runtime.GOARCH})
	if err != nil {
		return nil, err
	}
	var binaries []binary
	for _, t := range targets {
		b := native
		if t != native.target {
			if b, err = r.compile(t); err != nil {
				return nil, err
			}
		}
		binaries = append(binaries, b)
	}
	licences, err := r.licences(targets)
	if err != nil {
		return nil, err
	}
	artifacts := []artifact{{licenceFile, 0o644, licences}}
	for _, b := range binaries {
		artifacts = append(artifacts, artifact{"fairway-" + b.os + "-" + b.arch, 0o755, b.data})
	}
	linux := slices.DeleteFunc(binaries, func(b binary) bool { return b.os != "linux" })
	if len(linux) == 0 {
		return artifacts, nil
	}
	packages, err := r.packages(linux, native, licences)
	if err != nil {
		return nil, err
	}
	image, err := r.image(linux, licences)
	if err != nil {
		return nil, err
	}
	manifests, err := r.manifests()
	return slices.Concat(artifacts, packages, []artifact{image}, manifests), err
}
