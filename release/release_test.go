package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// What a release holds is tested in e2e/shipping, with the programs that install it.

func TestTargetsAreChosenInOneOrder(t *testing.T) {
	if all, err := chooseTargets(nil); err != nil || len(all) != 4 {
		t.Errorf("by default: %v, %v", all, err)
	}
	got, err := chooseTargets([]string{"darwin/arm64", "linux/amd64", "linux/amd64"})
	if want := []target{{"linux", "amd64"}, {"darwin", "arm64"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := chooseTargets([]string{"linux/amd64", "linux/x86_64"}); err == nil {
		t.Error("an unknown target was passed over")
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func requireFiles(t *testing.T, folder string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	if err != nil || !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Errorf("the folder has %v (%v), want %v", entries, err, want)
	}
}

func TestPublishReplacesOnlyTheLastRelease(t *testing.T) {
	folder := t.TempDir()
	write(t, filepath.Join(folder, "fairway-notes"), "mine")
	for _, name := range []string{"fairway_1.deb", "fairway_2.deb"} {
		if err := publish(folder, []artifact{{name, 0o644, nil}}, io.Discard); err != nil {
			t.Fatal(err)
		}
	}
	requireFiles(t, folder, checksumFile, "fairway-notes", "fairway_2.deb")
}

func TestPublishLeavesTheListOfAnotherProgram(t *testing.T) {
	for _, name := range []string{"other.iso", "fairway/../other.iso"} {
		folder := t.TempDir()
		write(t, filepath.Join(folder, "other.iso"), "")
		write(t, filepath.Join(folder, checksumFile), "00  "+name+"\n")
		if err := publish(folder, []artifact{{"fairway_1.deb", 0o644, nil}}, io.Discard); err == nil {
			t.Errorf("a list of %s was replaced", name)
		}
		requireFiles(t, folder, checksumFile, "other.iso")
	}
}

func TestAModuleWithoutALicenceIsNotShipped(t *testing.T) {
	if err := appendLicences(new(bytes.Buffer), "bare", t.TempDir()); err == nil {
		t.Error("it was accepted")
	}
}
