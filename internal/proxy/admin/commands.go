package admin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"fairway/internal/proxy/spec"
)

type command struct {
	name, arguments, help string
	level                 spec.Level
	run                   func(*session, words) string
}

const denied = "Permission denied\n"

func commands() []command {
	const server = "<bk>/<srv>"
	return []command{
		{"disable health", server, "stop checking a server", spec.Admin, onServer(disableHealth)},
		{"disable server", server, "put a server in maintenance", spec.Admin, onServer(disableServer)},
		{"enable health", server, "check a server again", spec.Admin, onServer(enableHealth)},
		{"enable server", server, "end a server's maintenance or drain", spec.Admin, onServer(enableServer)},
		{"get weight", server, "print a server's weight", spec.User, onServer(getWeight)},
		{"operator", "", "go down to the operator level", spec.Operator, lowerTo(spec.Operator)},
		{"set maxconn server", server + " <n>", "limit a server's connections", spec.Admin, onServer(setMaxConn)},
		{"set server", server + " [opts]", "set its state, weight, health or addr", spec.Admin, onServer(setServer)},
		{"set timeout", "cli <delay>", "set how long this connection may be idle", spec.User, (*session).setTimeout},
		{"set weight", server + " <n>[%]", "set a server's weight", spec.Admin, onServer(setWeight)},
		{"show backend", "", "list the backends", spec.User, (*session).showBackend},
		{"show cli level", "", "print this connection's level", spec.User, (*session).showLevel},
		{"show info", "[json|typed]", "describe the process and its reloads", spec.User, (*session).showInfo},
		{"show servers state", "[<backend>]", "print the servers as in a state file", spec.User, (*session).showServersState},
		{"show stat", "[json|no-maint|typed|up]*", "print the state and counters of each proxy and server", spec.User, (*session).showStat},
		{"show version", "", "print fairway's version", spec.User, (*session).showVersion},
		{"shutdown sessions server", server, "end a server's connections", spec.Admin, onServer(shutdownSessions)},
		{"user", "", "go down to the user level", spec.User, lowerTo(spec.User)},
		{"help", "[<command>]", "list the commands", spec.User, (*session).help},
		{"prompt", "", "keep the connection open, or stop doing so", spec.User, (*session).prompt},
		{"quit", "", "close the connection", spec.User, (*session).quit},
	}
}

// run answers one command. The blank line that ends every answer is left to the caller.
func (s *session) run(w words) string {
	for _, c := range commands() {
		name := strings.Fields(c.name)
		if len(w) < len(name) || !slices.Equal(name, w[:len(name)]) {
			continue
		}
		if s.level < c.level {
			return denied
		}
		return c.run(s, w[len(name):])
	}
	if similar := s.list(w.at(0)); len(w) > 0 && similar != "" {
		return "Unknown command, but maybe one of the following ones is a better match:\n" + similar
	}
	return "Unknown command. Please enter one of the following commands only:\n" + s.list("")
}

// list describes the commands of this level whose names start with prefix.
func (s *session) list(prefix string) string {
	var out strings.Builder
	for _, c := range commands() {
		if c.level <= s.level && strings.HasPrefix(c.name, prefix) {
			fmt.Fprintf(&out, "  %-40s: %s\n", c.name+" "+c.arguments, c.help)
		}
	}
	return out.String()
}

func (s *session) help(w words) string {
	list := s.list(strings.Join(w, " "))
	if list == "" {
		list = s.list("")
	}
	return "The following commands are valid at this level:\n" + list
}

func (s *session) prompt(words) string {
	s.interactive = !s.interactive
	return ""
}

func (s *session) quit(words) string {
	s.ended = true
	return ""
}

func lowerTo(level spec.Level) func(*session, words) string {
	return func(s *session, _ words) string {
		s.level = level
		return ""
	}
}

func (s *session) showLevel(words) string {
	return [...]string{spec.User: "user\n", spec.Operator: "operator\n", spec.Admin: "admin\n"}[s.level]
}

func (s *session) setTimeout(w words) string {
	if w.at(0) != "cli" {
		return "'set timeout' only supports 'cli'.\n"
	}
	delay := w.at(1)
	if delay == "" {
		return "Expects an integer value.\n"
	}
	if strings.Trim(delay, "0123456789") == "" {
		delay += "s"
	}
	timeout, err := time.ParseDuration(delay)
	if err != nil || timeout <= 0 {
		return "Invalid timeout value.\n"
	}
	s.timeout = timeout
	return ""
}
