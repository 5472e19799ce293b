package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// repository is on localhost so that no runtime looks for the image elsewhere: it is imported from its archive.
const repository = "localhost/fairway"

// tag is the version, less the one character of it that a tag may not have.
func (r *release) tag() string { return strings.ReplaceAll(r.version, "+", "_") }

// image makes one OCI archive for all processors, so that a fleet of mixed nodes has one file and one name.
func (r *release) image(binaries []binary, licences []byte) (artifact, error) {
	log.Print("making the image ", repository, ":", r.tag())
	var index v1.ImageIndex = empty.Index
	for _, b := range binaries {
		image, err := r.imageOf(b, licences)
		if err != nil {
			return artifact{}, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: b.os, Architecture: b.arch}}})
	}
	folder, err := layout.Write(filepath.Join(r.work, "image"), empty.Index)
	if err != nil {
		return artifact{}, err
	}
	name := repository + ":" + r.tag()
	if err := folder.AppendIndex(index, layout.WithAnnotations(map[string]string{"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name})); err != nil {
		return artifact{}, err
	}
	entries, err := entriesOf(os.DirFS(string(folder)))
	if err != nil {
		return artifact{}, err
	}
	archive, err := r.archive(entries)
	return artifact{"fairway-image.tar", 0o644, archive}, err
}

func (r *release) imageOf(b binary, licences []byte) (v1.Image, error) {
	root, err := r.archive([]entry{
		{"etc/", 0o755, nil},
		{"etc/group", 0o644, []byte("root:x:0:\nnobody:x:65534:\n")},
		{"etc/passwd", 0o644, []byte("root:x:0:0::/:/sbin/nologin\nnobody:x:65534:65534::/:/sbin/nologin\n")},
		{"tmp/", 0o1777, nil},
		{"usr/", 0o755, nil},
		{"usr/bin/", 0o755, nil},
		{"usr/bin/fairway", 0o755, b.data},
		{licenceFile, 0o644, licences},
	})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(root)), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	created := v1.Time{Time: r.time}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: b.os, Architecture: b.arch, Created: created, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/usr/bin/fairway"}, Env: []string{"PATH=/usr/bin"}, User: "65534:65534",
			Labels: map[string]string{
				"org.opencontainers.image.title":       "fairway",
				"org.opencontainers.image.description": summary,
				"org.opencontainers.image.licenses":    licenceID,
				"org.opencontainers.image.version":     r.version,
				"org.opencontainers.image.revision":    r.revision,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: created, CreatedBy: "scripts/release"}})
}

// An entry is a file of an archive, or a folder if its name ends in a slash.
type entry struct {
	name string
	mode int64
	data []byte
}

func entriesOf(folder fs.FS) (entries []entry, err error) {
	err = fs.WalkDir(folder, ".", func(name string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case found.IsDir():
			entries = append(entries, entry{name + "/", 0o755, nil})
		default:
			var data []byte
			data, err = fs.ReadFile(folder, name)
			entries = append(entries, entry{name, 0o644, data})
		}
		return err
	})
	return entries, err
}

func (r *release) archive(entries []entry) ([]byte, error) {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.data)), ModTime: r.time}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return data.Bytes(), err
}

// manifests are those of deploy/kubernetes, with this release's image in them.
func (r *release) manifests() ([]artifact, error) {
	const placeholder = repository + ":VERSION"
	folder := os.DirFS(filepath.Join(r.source, "deploy", "kubernetes"))
	names, err := fs.Glob(folder, "*.yaml")
	if err != nil {
		return nil, err
	}
	var artifacts []artifact
	for _, name := range names {
		text, err := fs.ReadFile(folder, name)
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(text, []byte(placeholder)) {
			return nil, fmt.Errorf("deploy/kubernetes/%s does not name the image %s", name, placeholder)
		}
		artifacts = append(artifacts, artifact{name, 0o644, bytes.ReplaceAll(text, []byte(placeholder), []byte(repository+":"+r.tag()))})
	}
	return artifacts, nil
}
