//go:build !linux

package host

import "errors"

const supported = false

func inNetwork(pid int, do func() error) error {
	if pid != 0 {
		return errors.ErrUnsupported
	}
	return do()
}

func withShortPath(socket string, do func(string) error) error { return do(socket) }
