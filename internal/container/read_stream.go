package container

import (
	"bytes"

	"fairway/internal/source"
)

const (
	chunkSize = 1 << 20
	// maxLogged is how many kills and how many events of one log are kept: the newest.
	maxLogged = 5000
)

// LogReader searches a log of any length for what the kernel, the kubelet and the runtime said.
type LogReader struct {
	name    string
	pending []byte
	lines   int
	piece   Piece
}

// NewLogReader makes a reader for the log of this name.
func NewLogReader(name string) *LogReader { return &LogReader{name: name} }

// MayBeNodeLog reports whether the start of a long log makes the rest worth searching.
func MayBeNodeLog(head []byte) bool {
	for _, word := range []string{"kernel", "kubelet", "containerd", "Killed process ", "Linux version"} {
		if bytes.Contains(head, []byte(word)) {
			return true
		}
	}
	return false
}

// Write takes the next part of the log. It never fails.
func (r *LogReader) Write(data []byte) (int, error) {
	if r.pending = append(r.pending, data...); len(r.pending) >= chunkSize {
		end := bytes.LastIndexByte(r.pending, '\n') + 1
		if end == 0 {
			end = len(r.pending)
		}
		r.search(end)
	}
	return len(data), nil
}

func (r *LogReader) search(end int) {
	f := source.NewFile(r.name, string(r.pending[:end]))
	(&block{Piece: &r.piece, file: f, text: f.Text, first: r.lines + 1}).readLogs()
	r.lines += bytes.Count(r.pending[:end], []byte("\n"))
	r.pending = r.pending[:copy(r.pending, r.pending[end:])]
}

// Finish returns what the log said.
func (r *LogReader) Finish() Piece {
	r.search(len(r.pending))
	return r.piece
}
