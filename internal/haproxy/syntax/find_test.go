package syntax

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"fairway/internal/source"
)

const sample = "defaults\n  timeout connect 5s\n\nbackend api\n  server a 127.0.0.1:6443 check\n"

func prefixed(prefix func(n int) string) string {
	var out strings.Builder
	n := 0
	for line := range strings.Lines(sample) {
		n++
		out.WriteString(prefix(n) + line)
	}
	return out.String()
}

// want lists each document's lines and marks.
type findCase struct{ name, text, want string }

func findCases() []findCase {
	const configMap = "apiVersion: v1\nkind: ConfigMap\ndata:\n"
	indented := prefixed(func(int) string { return "    " })
	numbered := prefixed(func(n int) string { return fmt.Sprintf("%6d\t", n) })
	return []findCase{
		{"whole", sample, "f:1-5"},
		{"comments around", "# cat me\n" + sample + "\n# end\n", "f:1-8"},
		{"CRLF", strings.ReplaceAll(sample, "\n", "\r\n"), "f:1-5"},
		{"no final newline", strings.TrimSpace(sample), "f:1-5 unterminated"},
		{"unknown keywords", "global\n  frobnicate 1\n" + sample + "  chek-ssl\n", "f:1-8"},
		{"a stray line", strings.Replace(sample, "\n\n", "\nOops!\n", 1), "f:1-5"},
		{"a stray line at the top", "global\nOops!\n  maxconn 1\n" + sample, "f:1-8"},
		{"only a header", "global\n", "f:1-1"},
		{"a comment and a header", "# empty\nglobal\n", "f:1-2"},
		{"template", "{% if a %}\nbackend {{ name }}\n{% for h in b %}\n  server {{ h }} {{ h }}:1\n{% endfor %}\n{% endif %}\n", "f:1-6"},
		{"fragment", "  option httpchk GET /readyz\n  server a 127.0.0.1:1 check\n", "f:1-2 pasted"},
		{"prompts", "root@lb:~# cat haproxy.cfg\n" + sample + "[root@lb ~]# exit\n", "f:2-6 pasted"},
		{"ticket", "Here it is:\n```\n" + sample + "```\nAnd later:\n" + sample + "Thanks!", "f:3-7 pasted, f:10-14 pasted"},
		{"cat -n", "$ cat -n haproxy.cfg\n" + numbered, "f:2-6 pasted"},
		{"cat -n with CRLF", strings.ReplaceAll(numbered, "\n", "\r\n"), "f:1-5 pasted"},
		{"grep -n", prefixed(func(n int) string { return strconv.Itoa(n) + ":" }), "f:1-5 pasted"},
		{"mail", prefixed(func(int) string { return "> " }), "f:1-5 pasted"},
		{"ConfigMap", configMap + "  haproxy.cfg: |\n" + indented + "  run.sh: |\n    echo\n", "f:5-9 embedded"},
		{"chomped ConfigMap", configMap + "  haproxy.cfg: |-\n" + indented, "f:5-9 embedded unterminated"},
		{"quoted ConfigMap", configMap + "  a.cfg: " + strconv.Quote(sample) + "\n", "f[a.cfg]:1-5 embedded"},
		{"JSON ConfigMap", `{"items":[{"kind":"ConfigMap","data":{"a.cfg":` + strconv.Quote(sample) + "}}]}", "f[a.cfg]:1-5 embedded"},
		{"empty", "", ""},
		{"prose", "backend api has no server available!\nserver is down\ntimeout again\n", ""},
		{"log", "[WARNING] (1) : Server api/a is DOWN\n[ALERT] (1) : backend 'api' has no server available!\n", ""},
		{"nginx", "user nginx;\nstream {\n  upstream api {\n    server 127.0.0.1:6443;\n  }\n}\n", ""},
		{"keepalived", "global_defs {\n  router_id a\n}\nvrrp_script b {\n  fall 3\n  rise 2\n}\n", ""},
	}
}

func describe(docs []*Document) string {
	var out []string
	for _, doc := range docs {
		text := fmt.Sprintf("%s-%d", doc.Span.Cite().Place(), doc.Lines[len(doc.Lines)-1].Span.Line())
		if doc.Pasted {
			text += " pasted"
		}
		if doc.Embedded {
			text += " embedded"
		}
		if doc.LacksFinalNewline() {
			text += " unterminated"
		}
		out = append(out, text)
	}
	return strings.Join(out, ", ")
}

func TestFind(t *testing.T) {
	for _, c := range findCases() {
		if got := describe(Find(source.NewFile("f", c.text))); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPublicConfigsRoundTrip(t *testing.T) {
	paths, err := filepath.Glob("../../../../shared/public/haproxy-cfg/*.cfg*")
	if err != nil || len(paths) == 0 {
		t.Skip("the public configs, which are not part of this repository, are not in ../shared/public/haproxy-cfg")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			docs := Find(source.NewFile("f", string(data)))
			if len(docs) != 1 || docs[0].Pasted {
				t.Fatalf("found %s", describe(docs))
			}
			wantTiled(t, docs[0])
			var out strings.Builder
			for _, line := range docs[0].Lines {
				out.WriteString(line.Span.Text())
				if line.Broken != "" {
					t.Errorf("line %d: %s", line.Span.Line(), line.Broken)
				}
			}
			if out.String() != string(data) {
				t.Error("the lines do not add up to the file")
			}
		})
	}
}
