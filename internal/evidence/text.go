package evidence

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// headSize is how much of a stream is looked at to tell what it is.
const headSize = 4096

// Text is an item's content as UTF-8. Bytes that are not valid UTF-8, as in Latin-1, pass unchanged.
// The runs of NUL that rotation or a crash leaves in a log are dropped; line numbers stay the same.
type Text struct {
	io.Reader
	// Encoding is empty for plain UTF-8, and otherwise names what was converted, such as "UTF-16".
	Encoding string
	// Compressed is set if the content was unpacked from gzip or bzip2.
	Compressed bool
	// LoneCR is set if lines ended in a carriage return alone, which now reads as a line feed.
	LoneCR bool

	raw io.Closer
}

// Close releases the item's stream.
func (t *Text) Close() error { return t.raw.Close() }

// Text opens the item and decodes it, going by content and never by name.
// For content that is not text the error is a *BinaryError. Errors do not repeat the item's name.
// Damage further into a compressed file is reported by Read, after the text before it.
func (i Item) Text() (*Text, error) {
	if i.Open == nil {
		return nil, errors.New(cmp.Or(i.Missing, "it is missing"))
	}
	raw, err := i.Open()
	if err != nil {
		return nil, err
	}
	t := &Text{raw: raw}
	if err := t.decode(raw); err != nil {
		raw.Close()
		return nil, err
	}
	t.Encoding, t.LoneCR = cmp.Or(i.Encoding, t.Encoding), i.LoneCR || t.LoneCR
	return t, nil
}

func (t *Text) decode(raw io.Reader) error {
	packed := &counter{Reader: raw}
	s := peek(packed)
	for depth := 0; compression(s.head) != ""; depth++ {
		if depth == MaxNesting {
			return fmt.Errorf("it is compressed more than %d times over: unpack it first", MaxNesting)
		}
		t.Compressed = true
		s = peek(&ratioLimit{Reader: unpack(s), packed: packed, ratio: maxPaddedRatio, allowance: paddedAllowance})
	}
	if len(s.head) == 0 && s.failed() {
		return s.err
	}
	if err := knownBinary(s.head); err != nil {
		return err
	}
	if name, decoded := decodeUnicode(s); name != "" {
		t.Encoding, s = name, peek(decoded)
	}
	if bytes.IndexByte(s.head, 0) >= 0 && !separatedByNUL(s.head) {
		if s = peek(withoutNUL{s}); len(s.head) == 0 {
			if s.failed() {
				return s.err
			}
			return &BinaryError{"nothing but NUL bytes", "its content was lost in a crash or a rotation, so look for an older copy"}
		}
	}
	if looksBinary(s.head) {
		return &BinaryError{"binary data", "pass a configuration, a log or a command's output as text"}
	}
	t.Reader = s
	if !separatedByNUL(s.head) {
		t.Reader = withoutNUL{s}
	}
	if t.LoneCR = endsLinesInCR(s.head); t.LoneCR {
		t.Reader = convertCR(t.Reader)
	}
	if t.Compressed {
		t.Reader = &ratioLimit{Reader: t.Reader, packed: packed, ratio: MaxRatio, allowance: ratioAllowance}
	}
	return nil
}

// stream is a reader whose first bytes can be looked at. Later reads go straight to the source.
type stream struct {
	head []byte
	rest io.Reader
	// err is what ended the source within the head, if anything did.
	err error
}

func peek(r io.Reader) *stream {
	s := &stream{rest: r}
	buffer := make([]byte, headSize)
	n := 0
	// io.ReadFull would not tell a short file from a source that reports being cut off.
	for n < len(buffer) && s.err == nil {
		var read int
		read, s.err = r.Read(buffer[n:])
		n += read
	}
	s.head = buffer[:n]
	return s
}

func (s *stream) failed() bool { return s.err != nil && !errors.Is(s.err, io.EOF) }

func (s *stream) Read(p []byte) (int, error) {
	if len(s.head) > 0 {
		n := copy(p, s.head)
		s.head = s.head[n:]
		return n, nil
	}
	if s.err != nil {
		return 0, s.err
	}
	return s.rest.Read(p)
}
