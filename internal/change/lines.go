package change

import (
	"slices"

	"fairway/internal/change/safefile"
	"fairway/internal/haproxy/config"
	"fairway/internal/observe"
)

type placedLine struct{ file, section, key, text string }

func linesOf(cfg *config.Config) []placedLine {
	var lines []placedLine
	for _, section := range cfg.Sections {
		for _, line := range section.Lines {
			lines = append(lines, placedLine{line.Span.File.Name, section.Title(), config.KeyOf(line), config.Written(line)})
		}
	}
	return lines
}

func without(lines, others []placedLine) []placedLine {
	known := map[placedLine]bool{}
	for _, line := range others {
		known[line] = true
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line placedLine) bool { return known[line] })
}

// changedLines pairs the directives that the change takes out with those that it puts in.
func (p *Plan) changedLines() []observe.ChangedLine {
	before, after := linesOf(p.target.Site.Config), linesOf(p.after.Config)
	removed, added := without(before, after), without(after, before)
	var changed []observe.ChangedLine
	note := func(line placedLine, was, is string) {
		if file, err := safefile.Open(line.file); err == nil {
			changed = append(changed, observe.ChangedLine{File: file.Path, Section: line.section, Key: p.target.hide(line.key), Before: p.target.hide(was), After: p.target.hide(is)})
		}
	}
	for _, old := range removed {
		i := slices.IndexFunc(added, func(l placedLine) bool { return l.file == old.file && l.section == old.section && l.key == old.key })
		if i < 0 {
			note(old, old.text, "")
			continue
		}
		note(old, old.text, added[i].text)
		added = slices.Delete(added, i, i+1)
	}
	for _, line := range added {
		note(line, "", line.text)
	}
	return changed
}
