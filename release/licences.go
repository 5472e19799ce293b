package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const licenceFile = "LICENSES.txt"

// licences joins fairway's licence with those of all that is linked in, which ask to be passed on.
func (r *release) licences(targets []target) ([]byte, error) {
	folders := map[string]string{}
	for _, t := range targets {
		const format = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}"
		listed, err := r.goCommand(t, "list", "-buildvcs=false", "-deps", "-f", format, "./cmd/fairway")
		if err != nil {
			return nil, err
		}
		for line := range strings.FieldsFuncSeq(string(listed), func(r rune) bool { return r == '\n' }) {
			name, folder, _ := strings.Cut(line, "\t")
			folders[name] = folder
			// Debian and Homebrew move Go's own licence out of GOROOT, and this module has the same one.
			if strings.HasPrefix(name, "golang.org/x/sys ") {
				folders["Go"] = folder
			}
		}
	}
	var all bytes.Buffer
	if err := appendLicences(&all, "fairway", r.source); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		if err := appendLicences(&all, name, folders[name]); err != nil {
			return nil, err
		}
	}
	return all.Bytes(), nil
}

func appendLicences(all *bytes.Buffer, name, folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	before, licence := all.Len(), regexp.MustCompile(`^(LICEN[CS]E|COPYING|NOTICE)`)
	for _, entry := range entries {
		if entry.IsDir() || !licence.MatchString(strings.ToUpper(entry.Name())) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(all, "==== %s: %s\n\n%s\n", name, entry.Name(), text)
	}
	if all.Len() == before {
		return fmt.Errorf("%s cannot be shipped without its licence, and %s has none", name, folder)
	}
	return nil
}
