package discover

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"fairway/internal/probe"
)

const cacheVersion = 1

type cache struct {
	Version int              `json:"version"`
	Cluster []string         `json:"cluster"`
	Servers []netip.AddrPort `json:"servers"`
}

// identity names a cluster by the keys of its authorities. One in common is enough, so the cache
// outlasts a renewed CA, a second CA and a new endpoint. Without a CA there is only the endpoint.
func identity(caller *probe.Caller) []string {
	var names []string
	for block, rest := pem.Decode(caller.Authority); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			names = append(names, fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo)))
		}
	}
	if names == nil {
		return []string{caller.Server}
	}
	return names
}

func readCache(path string, cluster []string) ([]netip.AddrPort, error) {
	// O_NONBLOCK keeps a pipe at the path from holding up the start.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errNotFile
	}
	data, err := readBounded(file)
	if err != nil {
		return nil, withoutPath(err)
	}
	return decodeCache(data, cluster)
}

var errNotFile = errors.New("it is not a regular file")

func decodeCache(data []byte, cluster []string) ([]netip.AddrPort, error) {
	var head struct {
		Version int `json:"version"`
	}
	var c cache
	switch {
	case json.Unmarshal(data, &head) == nil && head.Version > cacheVersion:
		return nil, fmt.Errorf("a newer fairway wrote it (version %d)", head.Version)
	case json.Unmarshal(data, &c) != nil || c.Version != cacheVersion:
		return nil, errors.New("it is damaged, or is not such a list")
	case !slices.ContainsFunc(c.Cluster, func(name string) bool { return slices.Contains(cluster, name) }):
		return nil, errors.New("it is of another cluster")
	}
	return usable(c.Servers)
}

func encodeCache(cluster []string, servers []netip.AddrPort) string {
	data, _ := json.MarshalIndent(cache{cacheVersion, cluster, servers}, "", "  ") // These types always encode.
	return string(data) + "\n"
}

// writeCache replaces the file whole, so that a crash leaves the old list or the new one.
func writeCache(path, text string) (err error) {
	defer func() { err = withoutPath(err) }()
	// A path such as /dev/null must not be renamed over.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errNotFile
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	if err := file.Chmod(0o644); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// withoutPath drops the name of the temporary file, which would make each failure look new.
func withoutPath(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}
