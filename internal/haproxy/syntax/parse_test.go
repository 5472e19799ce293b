package syntax

import (
	"slices"
	"strings"
	"testing"

	"fairway/internal/source"
)

func parse(text string) *Document { return Parse(source.NewFile("f", text).Whole()) }

// texts marks the words that are not literal with "?".
func texts(line *Line) []string {
	var words []string
	for _, w := range line.Words {
		if w.Unknown {
			w.Text = "?" + w.Text
		}
		words = append(words, w.Text)
	}
	return words
}

func TestWords(t *testing.T) {
	for text, want := range map[string][]string{
		" a\tb  c \r\n":                  {"a", "b", "c"},
		`a#b`:                            {"a"},
		`a\#b "c # d" 'e"f' "g'h"`:       {"a#b", "c # d", `e"f`, "g'h"},
		`a"b c"'d'e ""`:                  {"ab cde", ""},
		`a\ b \\ \x41\t\r\n \q '\n' \`:   {"a b", `\`, "A\t\r\n", `\q`, `\n`, `\`},
		`"$A:${B}" '$A' "\$A" ^a$ $1`:    {"?$A:${B}", "$A", "$A", "^a$", "$1"},
		`s ${HOST}:1 $HOST_A`:            {"s", "?${HOST}:1", "?$HOST_A"},
		`s {{ a | b("#") }}:1 check`:     {"s", `?{{ a | b("#") }}:1`, "check"},
		`s <%= @host %>:1`:               {"s", "?<%= @host %>:1"},
		`s {% if a %}ssl x{% endif %} y`: {"s", "?{% if a %}ssl x{% endif %}", "y"},
		`log-format %{+Q}o\ {%hr}`:       {"log-format", "%{+Q}o {%hr}"},
		`if { path /a } {{`:              {"if", "{", "path", "/a", "}", "{{"},
	} {
		line := parse(text).Lines[0]
		if got := texts(line); !slices.Equal(got, want) || line.Broken != "" {
			t.Errorf("%s: got %q, want %q; broken: %s", text, got, want, line.Broken)
		}
	}
}

func TestVariables(t *testing.T) {
	word := parse(`"a$B-${C-x y}${D[*]}"`).Lines[0].Words[0]
	want := []Variable{{Name: "B", Start: 1, End: 3}, {Name: "C", Start: 4, End: 12, Fallback: "x y"}, {Name: "D", Start: 12, End: 19, Split: true}}
	if !slices.Equal(word.Variables, want) {
		t.Errorf("got %+v", word.Variables)
	}
}

func TestBrokenLines(t *testing.T) {
	for text, want := range map[string]string{
		`a "b`: "not closed", `a 'b`: "not closed", `a \x4`: "hexadecimal", `a "^b$"`: "valid variable",
		`a "${B"`: "valid variable", "a\u00a0b": "no-break space",
	} {
		lines := parse(text + "\nnext }\n").Lines
		if !strings.Contains(lines[0].Broken, want) || lines[1].Broken != "" {
			t.Errorf("%s: got %q, then %q", text, lines[0].Broken, lines[1].Broken)
		}
	}
}

func TestTemplateLines(t *testing.T) {
	for want, examples := range map[Control][]string{
		Opens:     {"{% for h in hosts %}", "{%- if a -%}", "{{- range $a := .B }}", "<% @a.each do |b| -%>", "<% if a %>", "%{ for a in b ~}"},
		Closes:    {"{% endfor %}", "  {{ end -}}", "<% end %>", "%{ endfor ~}"},
		Inert:     {"{# note #}", "{{/* note */}}", "{% else %}", "{% set a = 1 %}", "{{ $a := 1 }}", "<%# note %>", "{% if a %}{% endif %}"},
		Emits:     {`{{ include "a" . }}`, "{% include 'a' %}", "<%= extra %>"},
		NoControl: {"", "# {{ a }}", "{{ a }} b"},
	} {
		for _, text := range examples {
			if got := parse(text + "\n").Lines[0].Control; got != want {
				t.Errorf("%s: got %d, want %d", text, got, want)
			}
		}
	}
	doc := parse("{# a\nserver b #}\nmode tcp\n")
	if doc.Lines[1].Control != Inert || !doc.Lines[2].Is("mode", "tcp") || !doc.Templated() {
		t.Errorf("a comment of two lines gave %+v", doc.Lines[1:])
	}
}

// wantTiled checks that the lines cover the document, and that each holds its words in order.
func wantTiled(t *testing.T, doc *Document) {
	t.Helper()
	at := doc.Span.Start
	for _, line := range doc.Lines {
		if line.Span.Start != at || line.Span.End <= at {
			t.Fatalf("line %d starts at %d, want %d", line.Span.Line(), line.Span.Start, at)
		}
		for _, w := range line.Words {
			if w.Span.Start < at || w.Span.End <= w.Span.Start || !line.Span.Contains(w.Span) {
				t.Fatalf("word %q is out of place", w.Text)
			}
			at = w.Span.End
		}
		at = line.Span.End
	}
	if at != doc.Span.End {
		t.Fatalf("the lines end at %d, want %d", at, doc.Span.End)
	}
}

func FuzzSpansTileTheInput(f *testing.F) {
	for _, c := range findCases() {
		f.Add(c.text)
	}
	f.Add("a \"$B\\x41\" 'c' {% if d %}e{% endif %} # f\r\n{# g\n#}")
	f.Fuzz(func(t *testing.T, text string) {
		wantTiled(t, parse(text))
		var previous source.Span
		for _, doc := range Find(source.NewFile("f", text)) {
			wantTiled(t, doc)
			if doc.Span.File == previous.File && doc.Span.Start < previous.End {
				t.Fatal("two documents overlap")
			}
			previous = doc.Span
		}
	})
}

func FuzzQuoteReadsBack(f *testing.F) {
	for _, text := range []string{"", `a b#"c'\`, "\r\n\xff", "$HOME", "${A}", "{{ a }}", "<%a%>"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line := parse("a " + Quote(text)).Lines[0]
		if len(line.Words) != 2 || line.Word(1) != text || line.Words[1].Unknown || line.Broken != "" {
			t.Errorf("%q was written %s and read as %q", text, Quote(text), texts(line))
		}
	})
}
