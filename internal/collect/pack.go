package collect

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"fairway/internal/evidence"
	"fairway/internal/observe"
	"fairway/internal/redact"
)

// partSize bounds a member. Tar needs a member's size before its content, and a log's is not known
// until it has been masked, so a long one goes in parts and needs no temporary file.
const partSize = 8 << 20

// Pack writes the bundle as a .tar.gz that Paths reads back. It masks the given secrets, and all
// that can be told by their shape. Each item is opened to see whether it is text, and again to
// be copied, unless it is marked Once.
func Pack(w io.Writer, bundle evidence.Bundle, secrets []string) error {
	if len(bundle.Items) > MaxEntries/2 {
		return fmt.Errorf("a bundle holds at most %d items: %s", MaxEntries/2, nameFewer)
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	compressed := gzip.NewWriter(buffered)
	p := packer{archive: tar.NewWriter(compressed), time: bundle.Time, redactor: redact.New(spellings(secrets)...)}
	m := manifest{Version: BundleVersion, Time: bundle.Time, Since: bundle.Since, Zone: zoneOf(bundle.Time)}
	streams := map[int]*evidence.Text{}
	for i, item := range bundle.Items {
		e, text := p.describe(i, item)
		if m.Items = append(m.Items, e); text != nil && item.Once {
			defer text.Close()
			streams[i] = text
		} else if text != nil {
			text.Close()
		}
	}
	encoded, err := json.MarshalIndent(m, "", " ")
	if err != nil {
		return err
	}
	if err := p.put(manifestName, append(encoded, '\n')); err != nil {
		return err
	}
	for i, e := range m.Items {
		if e.Member != "" {
			if err := p.putItem(e.Member, bundle.Items[i], streams[i]); err != nil {
				return err
			}
		}
	}
	for _, finish := range []func() error{func() error { return p.put(endName, nil) }, p.archive.Close, compressed.Close, buffered.Flush} {
		if err := finish(); err != nil {
			return err
		}
	}
	return nil
}

// spellings adds the forms that a secret takes in a JSON log and in a URL.
func spellings(secrets []string) []string {
	all := slices.Clone(secrets)
	for _, secret := range secrets {
		quoted, _ := json.Marshal(secret)
		all = append(all, string(quoted[1:len(quoted)-1]), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret), url.QueryEscape(secret))
	}
	return all
}

type packer struct {
	archive  *tar.Writer
	time     time.Time
	redactor *redact.Redactor

	// The item that is being written, the number of its members so far, and the next one's content.
	member  string
	parts   int
	pending []byte
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// describe gives an item's entry and, unless it is missing, its open text.
func (p *packer) describe(index int, item evidence.Item) (storedItem, *evidence.Text) {
	const longestName = 60
	mask := p.redactor.Text
	e := storedItem{Name: mask(item.Name), Role: item.Role, Instance: mask(item.Instance), Time: item.Time, Mode: item.Mode, Remedy: mask(item.Remedy)}
	text, err := item.Text()
	if err != nil {
		e.Missing = mask(err.Error())
		return e, nil
	}
	base := unsafeInName.ReplaceAllString(path.Base(e.Name), "_")
	e.Member, e.Encoding, e.LoneCR = fmt.Sprintf("items/%04d-%s", index+1, base[:min(len(base), longestName)]), text.Encoding, text.LoneCR
	return e, text
}

func (p *packer) putItem(member string, item evidence.Item, text *evidence.Text) error {
	p.member, p.parts = member, 0
	var readErr, err error
	if text == nil {
		if text, readErr = item.Text(); readErr == nil {
			defer text.Close()
		}
	}
	if readErr == nil {
		if readErr, err = p.copyMasked(item, text); err != nil {
			return err
		}
	}
	if err := p.flush(); err != nil || readErr == nil {
		return err
	}
	return p.put(member+errorSuffix, []byte(p.redactor.Text(readErr.Error())))
}

var jsonString = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"`)

func (p *packer) copyMasked(item evidence.Item, text io.Reader) (readErr, writeErr error) {
	const enoughToTell = 256
	r := bufio.NewReader(text)
	head, err := r.Peek(enoughToTell)
	if err != nil {
		// Peek has taken the error from the reader.
		text = io.MultiReader(bytes.NewReader(head), failing{err})
	} else {
		text = r
	}
	if !observe.IsRecord(string(head)) {
		if item.Role != evidence.Log && item.Role != evidence.LoadedConfig {
			text = scrubbed(item.Name, text)
		}
		return p.redactor.Copy(p, text)
	}
	// In a record only the strings are masked, so that it stays JSON whatever the secrets look like.
	record, readErr := io.ReadAll(io.LimitReader(text, maxManifest))
	_, writeErr = p.Write(jsonString.ReplaceAllFunc(record, func(quoted []byte) []byte {
		var value string
		if new(time.Time).UnmarshalJSON(quoted) == nil {
			return quoted
		} else if json.Unmarshal(quoted, &value) != nil {
			value = redact.Mask
		}
		masked, _ := json.Marshal(p.redactor.Text(value))
		return masked
	}))
	return readErr, writeErr
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

// Write takes masked lines of the current item.
func (p *packer) Write(text []byte) (int, error) {
	if len(p.pending) > 0 && len(p.pending)+len(text) > partSize {
		if err := p.flush(); err != nil {
			return 0, err
		}
	}
	p.pending = append(p.pending, text...)
	return len(text), nil
}

func (p *packer) flush() error {
	p.parts++
	content := p.pending
	p.pending = p.pending[:0]
	return p.put(partName(p.member, p.parts), content)
}

func (p *packer) put(name string, content []byte) error {
	if err := p.archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o600, ModTime: p.time.Truncate(time.Second)}); err != nil {
		return err
	}
	_, err := p.archive.Write(content)
	return err
}

// Hold makes an item that can be read only once fit to be looked at before it is packed. The
// preview holds up to limit bytes of its text. If that is all of it, whole is the preview too.
func Hold(item evidence.Item, limit int64) (preview, whole evidence.Item) {
	item.Once = false
	text, err := item.Text()
	if err != nil {
		item.Open, item.Missing = nil, err.Error()
		return item, item
	}
	item.Encoding, item.LoneCR = text.Encoding, text.LoneCR
	head, err := io.ReadAll(io.LimitReader(text, limit))
	followedBy := func(rest io.Reader, done func() error) evidence.Item {
		held := item
		held.Open = func() (io.ReadCloser, error) {
			return readCloser{io.MultiReader(bytes.NewReader(head), rest), done}, nil
		}
		return held
	}
	ended := err != nil || int64(len(head)) < limit
	if err == nil {
		err = io.EOF
	}
	preview = followedBy(failing{err}, func() error { return nil })
	if ended {
		text.Close()
		return preview, preview
	}
	whole = followedBy(text, text.Close)
	whole.Once = true
	return preview, whole
}
