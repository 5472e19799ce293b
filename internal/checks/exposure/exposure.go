// Package exposure holds the checks about who can read or control HAProxy.
package exposure

import (
	"embed"

	"fairway/internal/check"
)

//go:embed pages
var pages embed.FS

// All are the checks of this package, in order of priority.
func All() []check.Check {
	return check.WithPages(pages, adminSocketOpen(), statsOpen(), passwordReadable())
}
