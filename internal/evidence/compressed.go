package evidence

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

const (
	// MaxNesting is how many layers of compression are unpacked.
	MaxNesting = 3
	// MaxRatio is how many times its packed size a text may be, once it is past 8 MiB.
	// Logs shrink 10 to 50 times, and one that repeats a single line about 300 times.
	MaxRatio       = 500
	ratioAllowance = 8 << 20
	// These apply before NULs are dropped. A hole in a rotated log reaches gzip's best, 1032.
	maxPaddedRatio  = 1100
	paddedAllowance = 32 << 20
)

var errBomb = fmt.Errorf("it unpacks to more than %d times its size, which no real log does: unpack it yourself if you trust it", MaxRatio)

func compression(head []byte) string {
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return "gzip"
	case bytes.HasPrefix(head, []byte("BZh")) && (hasAt(head, 4, "1AY&SY") || hasAt(head, 4, "\x17\x72\x45\x38\x50\x90")):
		return "bzip2"
	}
	return ""
}

func unpack(s *stream) io.Reader {
	u := &unpacker{format: compression(s.head)}
	if u.format == "bzip2" {
		u.inner = bzip2.NewReader(s)
		return u
	}
	inner, err := gzip.NewReader(s)
	u.inner, u.err = inner, u.explain(err)
	return u
}

// unpacker puts a decompressor's errors into words.
type unpacker struct {
	format string
	inner  io.Reader
	err    error
}

func (u *unpacker) Read(p []byte) (int, error) {
	if u.err != nil {
		return 0, u.err
	}
	n, err := u.inner.Read(p)
	u.err = u.explain(err)
	return n, u.err
}

func (u *unpacker) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, io.EOF), errors.Is(err, errBomb):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the %s data is cut off before its end: copy the file again", u.format)
	}
	return fmt.Errorf("the %s data is damaged (%w): copy the file again", u.format, err)
}

type counter struct {
	io.Reader
	count int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count += int64(n)
	return n, err
}

// ratioLimit fails once it has given far more than was read from the packed file.
type ratioLimit struct {
	io.Reader
	packed                  *counter
	ratio, allowance, given int64
}

func (l *ratioLimit) Read(p []byte) (int, error) {
	if l.given > max(l.allowance, l.ratio*l.packed.count) {
		return 0, errBomb
	}
	n, err := l.Reader.Read(p)
	l.given += int64(n)
	return n, err
}
