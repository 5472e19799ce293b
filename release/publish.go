package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const checksumFile = "SHA256SUMS"

// An artifact is one file of the release.
type artifact struct {
	name string
	mode fs.FileMode
	data []byte
}

// publish puts the artifacts and their checksums in the place of the folder's last release, and lists them.
func publish(folder string, artifacts []artifact, listing io.Writer) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	if err := removeLastRelease(folder); err != nil {
		return err
	}
	slices.SortFunc(artifacts, func(a, b artifact) int { return strings.Compare(a.name, b.name) })
	var sums []byte
	for _, a := range artifacts {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(a.data), a.name)
	}
	// The list goes first, so that the next run removes what an interrupted one leaves.
	for _, a := range append([]artifact{{checksumFile, 0o644, sums}}, artifacts...) {
		path := filepath.Join(folder, a.name)
		if err := os.WriteFile(path, a.data, a.mode); err != nil {
			return err
		}
		fmt.Fprintf(listing, "%9d KiB  %s\n", (len(a.data)+1023)>>10, path)
	}
	return nil
}

// removeLastRelease leaves no second version for a pattern such as *.deb to match. It removes only
// fairway's own files, since the list may be another program's.
func removeLastRelease(folder string) error {
	sums, err := os.ReadFile(filepath.Join(folder, checksumFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var paths []string
	for line := range strings.Lines(string(sums)) {
		_, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if ours := strings.HasPrefix(name, "fairway") || name == licenceFile; !ours || name != filepath.Base(name) {
			return fmt.Errorf("%s lists %q, which is not of a fairway release: choose another folder with -o", filepath.Join(folder, checksumFile), name)
		}
		paths = append(paths, filepath.Join(folder, name))
	}
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
