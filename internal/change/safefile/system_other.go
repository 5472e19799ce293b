//go:build !linux

package safefile

import (
	"errors"
	"os"
)

func openUnnamed(_, _ string) (*os.File, error) { return nil, errors.ErrUnsupported }
func linkUnnamed(*os.File, string) error        { return errors.ErrUnsupported }
func reserve(*os.File, int64) error             { return nil }
func copyAttributes(string, *os.File) error     { return nil }
