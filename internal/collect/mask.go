package collect

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"fairway/internal/redact"
)

// masker hides an instance's own secrets in what it printed: HAProxy quotes a line that it cannot
// parse. Only lines that hold a secret are rewritten, so a large log streams at the speed of a search.
type masker struct {
	redactor *redact.Redactor
	needles  [][]byte
}

func newMasker(secrets []string) masker {
	// A log may quote a password that the file no longer holds.
	m := masker{redactor: redact.New(secrets...), needles: [][]byte{[]byte("auth "), []byte("password ")}}
	for _, secret := range secrets {
		if m.redactor.Text(secret) != secret {
			m.needles = append(m.needles, []byte(secret))
			continue
		}
		// An ordinary word such as "haproxy" is masked only where it stands as a password.
		for _, before := range []string{":", `:"`, ":'"} {
			m.needles = append(m.needles, []byte(before+secret))
		}
	}
	return m
}

func (m masker) holdsSecret(text []byte) bool {
	return slices.ContainsFunc(m.needles, func(needle []byte) bool { return bytes.Contains(text, needle) })
}

func (m masker) text(text string) string {
	if !slices.ContainsFunc(m.needles, func(needle []byte) bool { return strings.Contains(text, string(needle)) }) {
		return text
	}
	return string(m.lines([]byte(text), nil))
}

// lines masks the text, and empties the lines that keep rejects.
func (m masker) lines(text []byte, keep func([]byte) bool) []byte {
	secret := m.holdsSecret(text)
	if !secret && keep == nil {
		return text
	}
	out := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		switch {
		case keep != nil && !keep(line):
			out = append(out, line[len(bytes.TrimSuffix(line, []byte("\n"))):]...)
		case secret && m.holdsSecret(line):
			out = append(out, m.redactor.Text(string(line))...)
		default:
			out = append(out, line...)
		}
	}
	return out
}

// stream applies lines to a reader.
func (m masker) stream(r io.Reader, keep func([]byte) bool) io.Reader {
	const longestLine = 256 << 10
	return &lineFilter{source: r, buffer: make([]byte, longestLine), apply: func(text []byte) []byte { return m.lines(text, keep) }}
}

// lineFilter passes whole lines to apply. One that is longer than the buffer goes in pieces.
type lineFilter struct {
	source io.Reader
	apply  func([]byte) []byte
	buffer []byte
	// ready waits to be read, and partial is the start of a line.
	ready, partial []byte
	err            error
}

func (f *lineFilter) Read(p []byte) (int, error) {
	for len(f.ready) == 0 {
		if f.err != nil {
			return 0, f.err
		}
		filled := copy(f.buffer, f.partial)
		var n int
		n, f.err = f.source.Read(f.buffer[filled:])
		filled += n
		end := bytes.LastIndexByte(f.buffer[:filled], '\n') + 1
		if f.err != nil || end == 0 && filled == len(f.buffer) {
			end = filled
		}
		f.ready, f.partial = f.apply(f.buffer[:end]), f.buffer[end:filled]
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}
