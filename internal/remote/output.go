package remote

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"
)

const maxLine = 1 << 20

// Lines is a writer that hands on each line without its ending.
type Lines struct {
	Each    func(line string)
	partial []byte
}

func (l *Lines) Write(text []byte) (int, error) {
	for piece := range bytes.Lines(text) {
		if l.partial = append(l.partial, piece...); piece[len(piece)-1] == '\n' || len(l.partial) > maxLine {
			l.Flush()
		}
	}
	return len(text), nil
}

// Flush hands on a last line that has no ending.
func (l *Lines) Flush() {
	if len(l.partial) > 0 {
		l.Each(strings.TrimSuffix(strings.TrimSuffix(string(l.partial), "\n"), "\r"))
		l.partial = l.partial[:0]
	}
}

// Outbox lets a change go on while nobody reads its output: a link that has gone silent is not
// closed for minutes, and a write to it would stop the change between two steps.
type Outbox struct {
	mu sync.Mutex
	// last is closed once everything so far has been written.
	last chan struct{}
}

// Writer returns a writer to w that never blocks or fails. All of an Outbox's writers keep one order.
func (o *Outbox) Writer(w io.Writer) io.Writer { return queued{o, w} }

// Wait returns once everything has been written, or has failed to be.
func (o *Outbox) Wait() {
	o.mu.Lock()
	last := o.last
	o.mu.Unlock()
	if last != nil {
		<-last
	}
}

type queued struct {
	outbox *Outbox
	to     io.Writer
}

func (q queued) Write(text []byte) (int, error) {
	q.outbox.mu.Lock()
	defer q.outbox.mu.Unlock()
	before, done, text := q.outbox.last, make(chan struct{}), slices.Clone(text)
	q.outbox.last = done
	go func() {
		defer close(done)
		if before != nil {
			<-before
		}
		_, _ = q.to.Write(text)
	}()
	return len(text), nil
}
