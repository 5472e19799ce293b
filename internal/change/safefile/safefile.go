// Package safefile locks, backs up and rewrites files that hold secrets, so that a crash at any
// moment leaves the old or the new content whole, and no stray copy.
package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// File is a regular file, with its symbolic links resolved.
type File struct {
	Path string
	info fs.FileInfo
}

// Open examines a file. It follows links, so that they still lead to the file afterwards.
func Open(name string) (File, error) {
	path, err := filepath.EvalSymlinks(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return File{}, err
	}
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	return File{path, info}, err
}

func (f File) owner() (uid, gid int) {
	stat := f.info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// Is reports whether a path leads to this file.
func (f File) Is(path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(f.info, info)
}

// Read returns the file's content as it is now.
func (f File) Read() (string, error) {
	content, err := os.ReadFile(f.Path)
	return string(content), err
}

// Writable says why the file cannot be changed and backed up, or returns nil.
func (f File) Writable() error {
	for _, path := range []string{f.Path, filepath.Dir(f.Path)} {
		if err := unix.Access(path, unix.W_OK); err != nil {
			return &fs.PathError{Op: "cannot write to", Path: path, Err: err}
		}
	}
	return nil
}

// NeedsInPlace says why replacing the file by a new one would lose something, or returns "".
func (f File) NeedsInPlace() string {
	uid, gid := f.owner()
	groups, _ := os.Getgroups()
	inGroup := gid == os.Getegid()
	for _, g := range groups {
		inGroup = inGroup || g == gid
	}
	switch {
	case f.info.Sys().(*syscall.Stat_t).Nlink > 1:
		return "it has other hard links"
	case os.Geteuid() != 0 && (uid != os.Geteuid() || !inGroup):
		return "a new file could not be given its owner"
	}
	return ""
}

// Replace writes a new file with the old one's owner, mode, ACL and SELinux label, and renames it into place.
func (f File) Replace(text string) error {
	s, err := stage(f.Path)
	if err != nil {
		return err
	}
	defer s.discard()
	if _, err := s.WriteString(text); err != nil {
		return err
	}
	if err := s.Chown(f.owner()); err != nil {
		return err
	}
	if err := copyAttributes(f.Path, s.File); err != nil {
		return err
	}
	if err := errors.Join(s.Chmod(f.info.Mode()), s.Sync()); err != nil {
		return err
	}
	return s.replace(f.Path)
}

// Overwrite keeps the inode, which a single-file bind mount needs. Space is reserved first, and one
// write covers all of the old content, so that a full disk or a kill leaves no half of a file.
func (f File) Overwrite(text string) error {
	file, err := os.OpenFile(f.Path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	padded := text + strings.Repeat("\n", max(0, int(info.Size())-len(text)))
	if err := reserve(file, int64(len(padded))); err != nil {
		return &fs.PathError{Op: "reserve space for", Path: f.Path, Err: err}
	}
	if _, err := file.WriteAt([]byte(padded), 0); err != nil {
		return err
	}
	return errors.Join(file.Truncate(int64(len(text))), file.Sync())
}

// WriteNew writes a file that only its owner can read, whole or not at all, replacing any of that name.
func WriteNew(path string, content []byte) error {
	s, err := stage(path)
	if err != nil {
		return err
	}
	defer s.discard()
	if _, err := s.Write(content); err != nil {
		return err
	}
	if err := s.Sync(); err != nil {
		return err
	}
	return s.replace(path)
}
