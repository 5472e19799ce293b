package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// ErrLocked says that another run holds the lock.
var ErrLocked = errors.New("another fairway is changing it")

// Lock takes the folders of the files, without waiting. A folder outlasts a rename within it,
// needs no lock file, and is released by the kernel if the process dies.
func Lock(paths ...string) (release func(), err error) {
	var folders []string
	for _, path := range paths {
		folders = append(folders, filepath.Dir(path))
	}
	var held []*os.File
	release = func() {
		for _, folder := range held {
			// A child that is being started shares the lock for a moment, so closing is not enough.
			_ = unix.Flock(int(folder.Fd()), unix.LOCK_UN)
			folder.Close()
		}
	}
	slices.Sort(folders)
	var seen []fs.FileInfo
	for _, name := range folders {
		// A folder reached by two paths would otherwise be locked against this very run.
		if info, err := os.Stat(name); err == nil {
			if slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			seen = append(seen, info)
		}
		folder, err := os.Open(name)
		if err == nil {
			held = append(held, folder)
			err = unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrLocked
		}
		if err != nil {
			release()
			return nil, fmt.Errorf("cannot lock %s: %w", name, err)
		}
	}
	return release, nil
}
