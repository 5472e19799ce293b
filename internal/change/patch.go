package change

import (
	"os"
	"path/filepath"
	"strings"

	"fairway/internal/redact"
	"fairway/internal/source"
)

// Patch is the rewrites as a patch for git apply or patch -p1, with secrets masked.
func Patch(rewrites []source.Rewrite, secrets []string) string {
	var patch strings.Builder
	mask := redact.New(secrets...).Text
	for _, r := range rewrites {
		name := nameInRepository(r.File.Name)
		patch.WriteString(r.Diff("a/"+name, "b/"+name, mask))
	}
	return patch.String()
}

// nameInRepository is the path from the top of the file's git checkout. Outside one it is the
// path as given, or for a path that leads out of the working folder, the file's own name.
func nameInRepository(name string) string {
	path, _ := filepath.Abs(name)
	for folder := filepath.Dir(path); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Lstat(filepath.Join(folder, ".git")); err == nil {
			return strings.TrimPrefix(path, folder+"/")
		}
	}
	if filepath.IsLocal(name) {
		return filepath.Clean(name)
	}
	return filepath.Base(name)
}
