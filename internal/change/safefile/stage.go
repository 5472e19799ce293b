package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// staged is a file being written. Where the system allows, it has no name until it is complete.
type staged struct {
	*os.File
	// hidden is the name that it has on its way into place. Neither HAProxy nor kubelet loads it.
	hidden string
	named  bool
}

func hiddenName(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".fairway-new")
}

// RemoveLeftover deletes what a killed run may have left on its way to becoming this file.
func RemoveLeftover(path string) { _ = os.Remove(hiddenName(path)) }

func stage(path string) (*staged, error) {
	s := &staged{hidden: hiddenName(path)}
	RemoveLeftover(path)
	var err error
	if s.File, err = openUnnamed(filepath.Dir(path), path); errors.Is(err, errors.ErrUnsupported) {
		s.File, err = os.OpenFile(s.hidden, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		s.named = true
	}
	return s, err
}

func (s *staged) discard() {
	s.Close()
	if s.named {
		_ = os.Remove(s.hidden)
	}
}

// link gives the file a name that must not exist yet.
func (s *staged) link(path string) error {
	if s.named {
		return os.Link(s.hidden, path)
	}
	if err := linkUnnamed(s.File, path); err != nil {
		return &fs.PathError{Op: "create", Path: path, Err: err}
	}
	return nil
}

func (s *staged) replace(path string) error {
	if !s.named {
		if err := s.link(s.hidden); err != nil {
			return err
		}
		s.named = true
	}
	if err := os.Rename(s.hidden, path); err != nil {
		return err
	}
	return syncFolder(path)
}

func syncFolder(path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	// Some shared folders cannot be synced, and the rename has happened all the same.
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
