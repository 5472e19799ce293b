package denial

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"fairway/internal/source"
)

const (
	// MaxObservations is how many different failures of one file are kept.
	MaxObservations = 2000
	// maxLine is how much of a line is read, unless it holds flows, and maxCite how much is kept.
	maxLine = 16 << 10
	maxCite = 2 << 10
	// maxVariants bounds the copies of a failure that differ only in other words, such as a thread's name.
	maxVariants = 8
)

// Reader reads the text that is written to it, in memory that does not grow with its length.
type Reader struct {
	name  string
	since time.Time
	log   Log

	number int
	// line is the start of an unfinished line, and long says that it has been read in part already.
	line, lower []byte
	long        bool
	flows       flowScanner
	session     session
	place       map[string]int
	variants    map[string]int
}

// NewReader starts on a file. Unless since is zero, it drops lines that give an earlier time with its zone.
func NewReader(name string, since time.Time) *Reader {
	return &Reader{name: name, since: since, number: 1, place: map[string]int{}, variants: map[string]int{}}
}

// Write takes the next part of the text. It never fails.
func (r *Reader) Write(text []byte) (int, error) {
	for rest := text; len(rest) > 0; {
		window := rest[:min(len(rest), maxLine-len(r.line))]
		piece, _, ended := bytes.Cut(window, []byte("\n"))
		rest = rest[len(piece):]
		if r.line = append(r.line, piece...); ended {
			rest = rest[1:]
		}
		if ended || len(r.line) == maxLine {
			r.flush(ended)
		}
	}
	return len(text), nil
}

// Finish returns what was read.
func (r *Reader) Finish() *Log {
	r.flush(true)
	log := r.log
	return &log
}

func (r *Reader) flush(ended bool) {
	if !r.readFlows(r.line, ended) && !r.long {
		r.readLine(bytes.TrimSpace(r.line))
	}
	if r.line, r.long = r.line[:0], !ended; ended {
		r.number++
	}
}

// mayMatter is a cheap test that spares most lines the rest.
func (r *Reader) mayMatter(line []byte) bool {
	r.lower = append(r.lower[:0], line...)
	for i, c := range r.lower {
		if c-'A' <= 'Z'-'A' {
			r.lower[i] = c | ' '
		}
	}
	for _, mark := range [...]string{
		"timed", "timeout", "times out", "conn", "reso", "host", "addr", "lookup", "known", "deadline", "reach",
		"deni", "deny", "drop", "block", "dst=", "allowed ", "kubectl", "$ ", "# ", "==> ",
	} {
		if bytes.Contains(r.lower, []byte(mark)) {
			return true
		}
	}
	return false
}

func (r *Reader) readLine(raw []byte) {
	if !r.mayMatter(raw) {
		return
	}
	text, lower := string(raw), string(r.lower)
	if r.session.readPrompt(text, r.number) {
		return
	}
	cite := source.Cite{File: r.name, Line: r.number, Text: text[:min(len(text), maxCite)]}
	o, isVerdict := readPacket(text)
	if !isVerdict {
		o, isVerdict = readRetyped(text, lower)
	}
	if isVerdict {
		r.log.Verdicts++
	} else {
		o = r.session.readFailure(text, lower, cite)
	}
	if o.Kind != 0 && !r.tooOld(text) {
		o.Cites = append(o.Cites, cite)
		r.add(o)
	}
}

func (r *Reader) tooOld(text string) bool {
	if r.since.IsZero() {
		return false
	}
	first, _, _ := strings.Cut(text, " ")
	at, err := time.Parse(time.RFC3339, strings.Trim(first, "[]"))
	return err == nil && at.Before(r.since)
}

func (r *Reader) add(o Observation) {
	key := fmt.Sprint(o.Kind, o.From, o.To, o.Packet)
	variant := key + strings.Join(o.Mentions, " ")
	i, seen := r.place[variant]
	if !seen && r.variants[key] == maxVariants {
		i, seen = r.place[key], true
	}
	switch {
	case seen:
		r.log.Observations[i].Count++
	case len(r.log.Observations) == MaxObservations:
		r.log.LeftOut++
	default:
		r.variants[key]++
		r.place[variant] = len(r.log.Observations)
		if _, has := r.place[key]; !has {
			r.place[key] = len(r.log.Observations)
		}
		o.Count = 1
		r.log.Observations = append(r.log.Observations, o)
	}
}

func containsAny(text string, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}
