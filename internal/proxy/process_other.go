//go:build !linux

package proxy

import (
	"context"
	"errors"
)

// Serve needs epoll and splice.
func Serve(context.Context, Options) error {
	return errors.New("serve runs on Linux only; serve -c checks a file anywhere")
}
