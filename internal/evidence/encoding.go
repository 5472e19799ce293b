package evidence

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// decodeUnicode converts the encodings that Windows tools save in. The name is empty for any other.
func decodeUnicode(s *stream) (name string, decoded io.Reader) {
	const utf8Mark = "\xef\xbb\xbf"
	switch {
	case hasAt(s.head, 0, utf8Mark):
		s.head = s.head[len(utf8Mark):]
		return "UTF-8 with a byte-order mark", s
	case hasAt(s.head, 0, "\xff\xfe\x00\x00"), hasAt(s.head, 0, "\x00\x00\xfe\xff"):
		return "UTF-32", utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewDecoder().Reader(s)
	case hasAt(s.head, 0, "\xff\xfe"), hasAt(s.head, 0, "\xfe\xff"), highBytesAt(s.head, 0):
		return "UTF-16", unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(s)
	case highBytesAt(s.head, 1):
		return "UTF-16", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(s)
	}
	return "", nil
}

// highBytesAt reports whether head is mostly ASCII in UTF-16, with the zero on the given side of each pair.
func highBytesAt(head []byte, side int) bool {
	ascii := 0
	for i := 0; i+1 < len(head); i += 2 {
		if head[i+side] == 0 && head[i+1-side] != 0 {
			ascii++
		}
	}
	pairs := len(head) / 2
	return pairs >= 2 && ascii*3 > pairs*2
}

// withoutNUL drops NUL bytes in place. Text without any costs one vectorised search.
type withoutNUL struct{ io.Reader }

func (w withoutNUL) Read(p []byte) (int, error) {
	for {
		n, err := w.Reader.Read(p)
		kept := bytes.IndexByte(p[:n], 0)
		if kept < 0 {
			return n, err
		}
		for _, c := range p[kept:n] {
			if c != 0 {
				p[kept] = c
				kept++
			}
		}
		if kept > 0 || err != nil {
			return kept, err
		}
	}
}

// endsLinesInCR is not misled by the few carriage returns of a progress meter or by CRLF.
func endsLinesInCR(head []byte) bool {
	if len(head) == headSize {
		// A line feed may follow.
		head = head[:headSize-1]
		head = bytes.TrimSuffix(head, []byte("\r"))
	}
	lone := bytes.Count(head, []byte("\r")) - bytes.Count(head, []byte("\r\n"))
	return lone > 2*bytes.Count(head, []byte("\n"))
}

func convertCR(r io.Reader) io.Reader { return transform.NewReader(r, loneCRToLF{}) }

type loneCRToLF struct{ transform.NopResetter }

func (loneCRToLF) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for i, c := range src {
		last := i+1 == len(src)
		switch {
		case i == len(dst):
			return i, i, transform.ErrShortDst
		case c == '\r' && last && !atEOF:
			return i, i, transform.ErrShortSrc
		case c == '\r' && (last || src[i+1] != '\n'):
			c = '\n'
		}
		dst[i] = c
	}
	return len(src), len(src), nil
}
