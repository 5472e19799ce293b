package spec

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/syntax"
)

func (v *verdict) global() {
	var lines []*syntax.Line
	for _, section := range v.cfg.Sections {
		if section.Kind == "global" {
			lines = append(lines, section.Lines...)
		}
	}
	v.sendHostname = slices.ContainsFunc(lines, func(l *syntax.Line) bool { return l.Is("log-send-hostname") })
	v.spec.StatsTimeout = 10 * time.Second
	for _, line := range lines {
		if k, _, known := v.directive(v.subset.global, line); known {
			v.apply(k, line.At())
			v.setGlobal(settingOf(k, line), line)
		}
	}
	for _, socket := range v.cfg.Global.Sockets {
		i := slices.IndexFunc(lines, func(l *syntax.Line) bool { return l.At() == socket.At })
		v.socket(socket.Address, lines[i])
	}
}

func (v *verdict) setGlobal(s setting, line *syntax.Line) {
	spec := v.spec
	switch s.name {
	case "maxconn":
		spec.MaxConn = v.number(s, 0, unbounded)
	case "user":
		spec.User = v.text(s)
	case "group":
		spec.Group = v.text(s)
	case "uid":
		spec.UID = new(v.number(s, 0, unbounded))
	case "gid":
		spec.GID = new(v.number(s, 0, unbounded))
	case "pidfile":
		spec.PIDFile = v.text(s)
	case "node":
		spec.Node = v.text(s)
	case "description":
		spec.Description = rest(line)
	case "hard-stop-after":
		spec.HardStopAfter = v.duration(s)
	case "noreuseport":
		spec.NoReusePort = true
	case "stats timeout":
		spec.StatsTimeout = v.interval(s)
	case "stats socket":
		v.text(s)
	case "ssl-server-verify":
		v.choice(s, "none", "required")
	case "log", "no log":
		spec.Logs = v.logs(spec.Logs, line)
	}
}

func (v *verdict) socket(address config.Address, line *syntax.Line) {
	socket := Socket{At: line.At(), Path: address.Path, Level: Operator}
	options := v.options(v.subset.socket, line, 3, bindTakesValue)
	for _, o := range options {
		v.apply(o.keyword, o.at)
		switch o.name {
		case "level":
			socket.Level = Level(v.choice(o, "user", "operator", "admin"))
		case "user", "uid":
			socket.User = o.value
		case "group", "gid":
			socket.Group = o.value
		case "mode":
			mode, err := strconv.ParseUint(o.value, 8, 12)
			if err != nil {
				v.refuse(o.at, "`mode` needs an octal permission, such as 660")
			}
			socket.Mode = fs.FileMode(mode).Perm()
		}
	}
	switch {
	case address.Path == address.Text && strings.Contains(address.Path, "@") && !strings.HasPrefix(address.Path, "/"):
		v.warn(line.At(), "this stats socket is left out: serve listens only on a path or a TCP address")
		return
	case address.Path == "":
		binds := v.listeners(address, v.bindOptions(Bind{At: line.At()}, options))
		if len(binds) != 1 {
			v.refuse(line.At(), "a stats socket needs a path, or an address with one port")
			return
		}
		socket.Bind = binds[0]
	}
	v.spec.Sockets = append(v.spec.Sockets, socket)
}
