package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Style is how text is laid out.
type Style struct {
	Color bool
	// Width is where prose wraps. Evidence, diffs and commands never do, so they can be copied.
	Width int
	// Verbose shows warnings in full even beside an error, and lists every input and unchecked check.
	Verbose bool
}

// Color is an ANSI attribute.
type Color string

// The colours in use.
const (
	Plain  Color = ""
	Bold   Color = "1"
	Dim    Color = "2"
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
	Blue   Color = "34"
)

// Page builds text for a terminal. Whatever passes through it cannot move the cursor or set colours.
type Page struct {
	Style
	out strings.Builder
}

// Printable spells out control characters, and those that reorder text.
func Printable(text string) string {
	var out strings.Builder
	for i, r := range text {
		switch {
		case r == '\t':
			out.WriteByte('\t')
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			fmt.Fprintf(&out, `\x%02x`, text[i])
		case unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			quoted := fmt.Sprintf("%+q", r)
			out.WriteString(quoted[1 : len(quoted)-1])
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Add appends text to the current line.
func (p *Page) Add(color Color, text string) *Page {
	text = Printable(text)
	if p.Color && color != Plain && text != "" {
		text = "\x1b[" + string(color) + "m" + text + "\x1b[0m"
	}
	p.out.WriteString(text)
	return p
}

// End ends the line.
func (p *Page) End() { p.out.WriteByte('\n') }

// Line writes a whole line.
func (p *Page) Line(color Color, text string) { p.Add(color, text).End() }

// Prose writes wrapped text.
func (p *Page) Prose(indent string, color Color, text string) { p.Hanging(indent, indent, color, text) }

// Hanging writes wrapped text whose first line starts differently from the rest.
func (p *Page) Hanging(first, rest string, color Color, text string) {
	line, empty := first, true
	for word := range strings.FieldsSeq(text) {
		if !empty && len(line)+1+len(word) > p.Width {
			p.Line(color, line)
			line, empty = rest, true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	p.Line(color, line)
}

// Diff writes the changed lines of a unified diff, under the place where each run of them starts.
func (p *Page) Diff(indent, diff string) {
	file, number, inRun := "", 0, false
	lines := strings.Split(strings.TrimSuffix(diff, "\n"), "\n")
	for i := 0; i < len(lines) && diff != ""; i++ {
		line := strings.TrimSuffix(lines[i], "\r")
		switch {
		case strings.HasPrefix(line, "--- ") && i+2 < len(lines) && strings.HasPrefix(lines[i+1], "+++ ") && strings.HasPrefix(lines[i+2], "@@"):
			if file = line[len("--- "):]; file == "/dev/null" {
				file = lines[i+1][len("+++ "):]
			}
			i++
		case strings.HasPrefix(line, "@@"):
			_, _ = fmt.Sscanf(line, "@@ -%d", &number)
			inRun = false
		case strings.HasPrefix(line, "-") || strings.HasPrefix(line, "+"):
			if !inRun {
				p.Line(Dim, fmt.Sprintf("%s%s:%d", indent, file, max(number, 1)))
			}
			color := Green
			if inRun = true; line[0] == '-' {
				color = Red
				number++
			}
			p.Line(color, indent+line)
		case strings.HasPrefix(line, `\`):
			p.Line(Dim, indent+line)
		default:
			number, inRun = number+1, false
		}
	}
}

// String is all that has been written.
func (p *Page) String() string { return p.out.String() }
