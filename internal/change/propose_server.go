package change

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fairway/internal/change/journal"
	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/syntax"
	"fairway/internal/model"
	"fairway/internal/phrase"
	"fairway/internal/source"
)

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9_.:-]+$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$`)
)

// SplitID reads "BACKEND/NAME".
func SplitID(id string) (backend, name string, err error) {
	backend, name, _ = strings.Cut(id, "/")
	if !namePattern.MatchString(backend) || !namePattern.MatchString(name) {
		return "", "", fmt.Errorf("%q is not BACKEND/NAME, such as k8s-api/master-2", id)
	}
	return backend, name, nil
}

// CheckAddress accepts only a host and a port, so that nothing else can enter the file through it.
func CheckAddress(address string) error {
	host, digits, err := net.SplitHostPort(address)
	ip, ipErr := netip.ParseAddr(host)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	name := hostPattern.MatchString(host) && strings.Trim(host, "0123456789.") != ""
	if err != nil || portErr != nil || port == 0 || ip.Zone() != "" || ipErr != nil && !name {
		return fmt.Errorf("%q is not ADDRESS:PORT, such as 192.0.2.14:6443", address)
	}
	return nil
}

// editable finds a server that has a line of its own.
func editable(site *model.Site, id string) (*model.Server, error) {
	switch s := server(site, id); {
	case s == nil:
		return nil, unknownServer(site, id)
	case s.Line == nil:
		return nil, refuse(id + " runs in HAProxy but is not in its files: it was added at run time, or the files have changed since they were loaded")
	case s.FromTemplate:
		return nil, refuse(id + " is a slot of the server-template at " + s.Line.At().Cite().Place() + ", and has no line of its own")
	default:
		return s, nil
	}
}

func unknownServer(site *model.Site, id string) error {
	ids := slices.Sorted(maps.Keys(written(site)))
	if near := phrase.Nearest(id, ids); near != "" {
		return fmt.Errorf("there is no server %s: did you mean %s?", id, near)
	}
	backend, _, _ := strings.Cut(id, "/")
	if b := backendNamed(site, backend); b != nil && len(b.Servers) > 0 {
		return fmt.Errorf("there is no server %s: backend %s has %s", id, backend, phrase.List(model.Names(b.Servers)))
	}
	return fmt.Errorf("there is no server %s: the configuration has %s", id, phrase.List(append(ids, "no other")))
}

func proposeEach(verb string, ids []string, each func(p *Proposal, id string) ([]source.Edit, error)) (Proposal, error) {
	p := Proposal{What: verb + " " + phrase.List(ids)}
	var edits []source.Edit
	for _, id := range ids {
		more, err := each(&p, id)
		if err != nil {
			return p, err
		}
		edits = append(edits, more...)
	}
	var err error
	p.Rewrites, err = source.Apply(edits)
	return p, err
}

// ProposeRemove deletes the servers' lines. One that an earlier change removed is no error.
func ProposeRemove(site *model.Site, ids []string, history journal.History) (Proposal, error) {
	return proposeEach("Remove", ids, func(p *Proposal, id string) ([]source.Edit, error) {
		if earlier := removalOf(history, id); earlier != nil && server(site, id) == nil {
			p.Notes = append(p.Notes, id+" is not there: change "+earlier.ID+" removed it.")
			return nil, nil
		}
		s, err := editable(site, id)
		if err != nil {
			return nil, err
		}
		var edits []source.Edit
		// A template may write the line once in each branch of a condition.
		for _, same := range s.Backend.Servers {
			if same.Name == s.Name && same.Line != nil {
				edits = append(edits, config.DeleteLine(same.Line.At())...)
			}
		}
		return edits, nil
	})
}

func removalOf(history journal.History, id string) *journal.Record {
	backend, name, _ := strings.Cut(id, "/")
	for _, r := range slices.Backward(history.InForce()) {
		for _, line := range r.Lines {
			if line.Key == "server "+name && line.After == "" && strings.HasSuffix(line.Section, " "+backend) {
				return r
			}
		}
	}
	return nil
}

// ProposeDisable puts the servers in maintenance in the file, so that it outlasts reloads and restarts.
func ProposeDisable(site *model.Site, ids []string) (Proposal, error) {
	return proposeEach("Disable", ids, func(p *Proposal, id string) ([]source.Edit, error) {
		switch s, err := editable(site, id); {
		case err != nil:
			return nil, err
		case s.Disabled.Value:
			p.Notes = append(p.Notes, id+" is already disabled in the file.")
			return nil, nil
		case s.Line.Span.Contains(s.Disabled.At):
			return config.Replace(s.Disabled.At, "disabled"), nil
		default:
			return config.AppendWords(s.Line, "disabled"), nil
		}
	})
}

// ProposeEnable takes the servers out of maintenance, whether the file or a socket command put them there.
func ProposeEnable(site *model.Site, ids []string) (Proposal, error) {
	return proposeEach("Enable", ids, func(p *Proposal, id string) ([]source.Edit, error) {
		s, err := editable(site, id)
		if err != nil {
			return nil, err
		}
		if s.Row != nil && s.Withdrawn {
			p.Enable = append(p.Enable, id)
		} else if !s.Disabled.Value {
			p.Notes = append(p.Notes, id+" is already enabled.")
		}
		inherited := slices.ContainsFunc(s.Defaults, func(line *syntax.Line) bool { return hasWord(line, "disabled") })
		switch onLine := s.Line.Span.Contains(s.Disabled.At); {
		case !s.Disabled.Value:
			return nil, nil
		case onLine && inherited:
			return config.Replace(s.Disabled.At, "enabled"), nil
		case onLine:
			return config.DeleteWords(s.Disabled.At), nil
		}
		return config.AppendWords(s.Line, "enabled"), nil
	})
}

func hasWord(line *syntax.Line, word string) bool {
	return slices.ContainsFunc(line.Words, func(w syntax.Word) bool { return w.Text == word })
}

// ProposeAdd adds a server with the options of the backend's last active one.
func ProposeAdd(site *model.Site, id, address string) (Proposal, error) {
	p, err := proposeEach("Add", []string{id}, func(p *Proposal, id string) ([]source.Edit, error) {
		backend, name, _ := strings.Cut(id, "/")
		b := backendNamed(site, backend)
		if b == nil || !b.Seen() {
			return nil, unknownBackend(site, backend)
		}
		var pattern *config.Server
		for _, s := range b.Proxy.Servers {
			switch same := s.Address.HostPort() == address; {
			case s.Name == name && same:
				p.Notes = append(p.Notes, id+" is already there.")
				return nil, nil
			case s.Name == name || same:
				return nil, refuse(s.ID() + " is already at " + s.Address.HostPort() + " (" + s.Line.At().Cite().Place() + ")")
			case !s.FromTemplate && !s.Line.Undecided && (pattern == nil || !s.Backup.Value):
				pattern = s
			}
		}
		line := "server " + name + " " + address
		if pattern != nil {
			return config.InsertAfter(pattern.Line, line+sharedOptions(pattern, name)), nil
		}
		if n := len(b.Section.Lines); n > 0 && !b.Section.Lines[n-1].Undecided {
			return config.InsertAfter(b.Section.Lines[n-1], line+" check"), nil
		}
		return b.Section.Add(line + " check"), nil
	})
	p.What += " at " + address
	return p, err
}

func unknownBackend(site *model.Site, name string) error {
	var names []string
	for _, b := range site.Backends {
		names = append(names, b.Name)
	}
	if len(names) == 0 {
		return errors.New("the configuration has no backend")
	}
	return fmt.Errorf("there is no backend %s: the configuration has %s", name, phrase.List(names))
}

// sharedOptions are a server's options, less those that belong to it alone.
func sharedOptions(s *config.Server, name string) string {
	var options strings.Builder
	words := s.Line.Words
	for i := 3; i < len(words); i++ {
		option, span := words[i].Text, words[i].Span
		if config.TakesValue(option) && i+1 < len(words) {
			i++
			span = span.To(words[i].Span)
		}
		switch value := words[i].Text; {
		case slices.Contains([]string{"id", "guid", "addr", "agent-addr", "disabled", "backup"}, option):
		case option == "track":
			options.WriteString(" check")
		case option == "cookie":
			options.WriteString(" cookie " + name)
		case (option == "verifyhost" || option == "check-sni") && (value == s.Name || value == s.Address.Host):
			options.WriteString(" " + option + " " + name)
		default:
			options.WriteString(" " + span.Text())
		}
	}
	return options.String()
}
