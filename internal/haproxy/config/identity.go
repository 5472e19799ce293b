package config

import (
	"slices"
	"strings"

	"fairway/internal/haproxy/syntax"
)

// Title is the section's kind and name, such as "backend api".
func (s *Section) Title() string { return strings.TrimSpace(s.Kind + " " + s.Name) }

// KeyOf is what a line is about, whatever its value: "server cp2", "timeout check", "maxconn".
func KeyOf(line *syntax.Line) string {
	named := []string{"server", "server-template", "option", "timeout", "http-check", "tcp-check", "tcp-request", "acl", "use_backend", "stats", "no"}
	if len(line.Words) > 1 && slices.Contains(named, line.Word(0)) {
		return line.Word(0) + " " + line.Word(1)
	}
	return line.Word(0)
}

// Written is the line's words as they stand in the file, with single spaces and no comment.
func Written(line *syntax.Line) string { return strings.Join(strings.Fields(line.At().Text()), " ") }
