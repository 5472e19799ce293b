// Package remote runs fairway on other hosts through the system's ssh, and joins what they report.
package remote

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"fairway/internal/phrase"
)

// Host is [USER@]HOST, as ssh takes it.
type Host string

// ParseHost refuses what ssh, or a ProxyCommand that it starts, could take for an option or for shell syntax.
func ParseHost(text string) (Host, error) {
	name := text[strings.LastIndexByte(text, '@')+1:]
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-@:%[]/+", r)
	}
	switch {
	case strings.HasPrefix(text, "-") || strings.HasPrefix(name, "-"):
		return "", errors.New(`a host cannot start with "-": give ssh options in ` + CommandVariable)
	case name == "" || strings.HasPrefix(text, "@") || strings.ContainsFunc(text, odd):
		return "", errors.New("give one host as [USER@]HOST, and repeat --host for more")
	case strings.Count(name, ":") == 1 && !strings.HasPrefix(text, "ssh://"):
		return "", fmt.Errorf("give a port as ssh://%s", text)
	}
	return Host(text), nil
}

// Flag is the words that aim a printed command at the host.
func (h Host) Flag() string { return "--host " + phrase.ShellWord(string(h)) }

var (
	followUp = regexp.MustCompile(`\bfairway (?:history|rollback) \d{8}-\d{6}-\w+`)
	repeated = regexp.MustCompile(`^(?:sudo )?fairway (?:doctor|collect|fix|server \w+|rollback|history)\b`)
)

// AimLine adds --host to the commands in a line of the host's output that name one of its changes.
func (h Host) AimLine(line string) string {
	return followUp.ReplaceAllStringFunc(line, func(command string) string { return command + " " + h.Flag() })
}

// NamesChange reports whether a line of output refers to a recorded change.
func NamesChange(line string) bool { return followUp.MatchString(line) }

// aimCommand adds --host to a command of fairway's own, and leaves any other as it is.
func (h Host) aimCommand(command string) string {
	return repeated.ReplaceAllStringFunc(command, func(start string) string { return strings.TrimPrefix(start, "sudo ") + " " + h.Flag() })
}

// Place names a file of the host as scp does.
func (h Host) Place(file string) string {
	if file == "" {
		return ""
	}
	return string(h) + ":" + file
}
