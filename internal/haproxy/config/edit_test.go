package config

import (
	"strings"
	"testing"

	"fairway/internal/haproxy/syntax"
	"fairway/internal/source"
)

func applied(t *testing.T, text string, edits []source.Edit) string {
	t.Helper()
	rewrites, err := source.Apply(edits)
	if err != nil {
		t.Fatal(err)
	}
	if len(rewrites) == 0 {
		return text
	}
	return rewrites[0].Text
}

func inter(s *Server) source.Span { return s.Inter.At }
func ssl(s *Server) source.Span   { return s.SSL.At }

func TestEdits(t *testing.T) {
	const text = `defaults
	default-server backup
backend b
	timeout check  5s # why
	default-server ssl inter 2s
	server x h:1 ssl # one
	server y h:2 inter 1s
backend c
.if defined(A)
  default-server check
.endif
  server z h:3`
	for name, c := range map[string]struct {
		edit func(cfg *Config, b, c *Proxy) []source.Edit
		// changes are pairs of old and new text.
		changes []string
	}{
		"set": {
			func(_ *Config, b, _ *Proxy) []source.Edit { return b.Section.Set("timeout check", "16s") },
			[]string{"5s", "16s"},
		},
		"set what is absent": {
			func(_ *Config, b, _ *Proxy) []source.Edit { return b.Section.Set("option redispatch", "") },
			[]string{"why\n", "why\n\toption redispatch\n"},
		},
		"add above a condition": {
			func(_ *Config, _, c *Proxy) []source.Edit { return c.Section.Add("a", "b") },
			[]string{"backend c\n", "backend c\n  a\n  b\n"},
		},
		"insert around the unterminated last line": {
			func(_ *Config, _, c *Proxy) []source.Edit {
				return append(InsertBefore(c.Servers[0].Line, "a", ""), InsertAfter(c.Servers[0].Line, "b")...)
			},
			[]string{"  server z h:3", "  a\n\n  server z h:3\n  b"},
		},
		"delete a line": {
			func(_ *Config, b, _ *Proxy) []source.Edit { return DeleteLine(b.Timeouts.Check.At) },
			[]string{"\ttimeout check  5s # why\n", ""},
		},
		"add a global section": {
			func(cfg *Config, _, _ *Proxy) []source.Edit { return cfg.SetGlobal("maxconn", "1") },
			[]string{"defaults\n", "global\n    maxconn 1\n\ndefaults\n"},
		},
		"add an option to all servers": {
			func(_ *Config, b, _ *Proxy) []source.Edit { return AddServerOption(b.Servers, "fall 2") },
			[]string{"2s", "2s fall 2"},
		},
		"add an option to servers of two backends": {
			func(_ *Config, b, c *Proxy) []source.Edit {
				return AddServerOption([]*Server{b.Servers[0], c.Servers[0]}, "fall 2")
			},
			[]string{" # one", " fall 2 # one", "h:3", "h:3 fall 2"},
		},
		"set an option for all": {
			func(_ *Config, b, _ *Proxy) []source.Edit { return SetServerOption(b.Servers, inter, "inter 9s") },
			[]string{"2s", "9s", "1s", "9s"},
		},
		"set an option that another server shares": {
			func(_ *Config, b, _ *Proxy) []source.Edit {
				return SetServerOption(b.Servers[:1], func(s *Server) source.Span { return s.Defaults[1].At() }, "inter 9s")
			},
			[]string{" # one", " inter 9s # one"},
		},
		"unset a flag given twice": {
			func(_ *Config, b, _ *Proxy) []source.Edit { return UnsetServerOption(b.Servers, ssl) },
			[]string{"server ssl", "server", "1 ssl", "1"},
		},
		"unset a flag for one": {
			func(_ *Config, b, _ *Proxy) []source.Edit { return UnsetServerOption(b.Servers[:1], ssl) },
			[]string{"1 ssl", "1 no-ssl"},
		},
		"unset a flag of the defaults": {
			func(_ *Config, _, c *Proxy) []source.Edit {
				return UnsetServerOption(c.Servers, func(s *Server) source.Span { return s.Backup.At })
			},
			[]string{"h:3", "h:3 no-backup"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, newline := range []string{"\n", "\r\n"} {
				before := strings.ReplaceAll(text, "\n", newline)
				want := strings.ReplaceAll(strings.NewReplacer(c.changes...).Replace(text), "\n", newline)
				cfg := load(before)
				equal(t, want, applied(t, before, c.edit(cfg, cfg.Proxies[0], cfg.Proxies[1])))
			}
		})
	}
}

func TestSetGlobalChangesTheLineInForce(t *testing.T) {
	const text = "global\n maxconn 1\nglobal\n maxconn 2\n"
	equal(t, "global\n maxconn 1\nglobal\n maxconn 3\n", applied(t, text, load(text).SetGlobal("maxconn", "3")))
}

func everyEdit(p *Proxy) [][]source.Edit {
	return [][]source.Edit{
		p.Section.Set("timeout check", "9s"), p.Section.Set("option httpchk", ""), p.Section.Add("a"),
		DeleteLine(p.Mode.At),
		AddServerOption(p.Servers, "a"), SetServerOption(p.Servers, inter, "inter 9s"), UnsetServerOption(p.Servers, ssl),
	}
}

func TestWhatNoFileDescribesIsNotEdited(t *testing.T) {
	p := Unseen("b")
	p.Servers = []*Server{UnseenServer(p, "s", "h:1")}
	for i, edits := range everyEdit(p) {
		if len(edits) > 0 {
			t.Errorf("edit %d gave %+v", i, edits)
		}
	}
}

func FuzzLoadAndEdit(f *testing.F) {
	f.Add("global\n setenv A \"1 2\"\n stats socket a level admin\ndefaults d\n default-server ssl\nlisten b from d\n bind :1,:2\n" +
		" option httpchk GET / HTTP/1.1\\r\\nA:b\n http-check connect addr a:1\n http-check send hdr a b\n http-check expect ! status 1-2\n" +
		".if streq(\"$A\",1) || !(0)\n server s \"${A[*]}\" ssl inter 1s\n.endif\n server-template t 1-2 h:1\n use_backend b if { a }\n")
	f.Add("data:\n  a: |-\n    backend {{ b }}\n    {% if a %}\n      server s h:1 check ssl\n    {% endif %}\n")
	f.Add("  option httpchk\r\n  server s h:1 check")
	f.Fuzz(func(t *testing.T, text string) {
		cfg := Load(syntax.Find(source.NewFile("f", text)), Environment{})
		for _, p := range cfg.Proxies {
			p.Health.Wire()
			p.Health.Accepts(200, "ok")
			for _, s := range p.Servers {
				s.Plan()
			}
			for _, edits := range append(everyEdit(p), cfg.SetGlobal("maxconn", "1")) {
				for _, edit := range edits {
					at := edit.Span
					if !at.FullLine().Contains(at) {
						t.Fatalf("the edit of %q leaves its line", at.Text())
					}
					before := at.File.Text
					if applied(t, before, []source.Edit{edit}) != before[:at.Start]+edit.New+before[at.End:] {
						t.Fatalf("the edit of %q changed other bytes", at.Text())
					}
				}
			}
		}
	})
}
