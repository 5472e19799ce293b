package loading

import (
	"slices"
	"strings"

	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/model"
	"fairway/internal/observe"
	"fairway/internal/phrase"
	"fairway/internal/redact"
	"fairway/internal/source"
)

func changeUndone() check.Check {
	return check.Check{ID: "change-undone", Run: func(site *model.Site) []check.Finding {
		var found []check.Finding
		for _, change := range site.Changes {
			found = append(found, drift(site, change)...)
		}
		return found
	}}
}

// cameBack finds where the file is again as it was before a change. A value that someone has
// since tuned to something else is no drift.
func cameBack(section *config.Section, changed observe.ChangedLine) (at source.Span, what string) {
	present := false
	for _, line := range section.Lines {
		if config.KeyOf(line) != changed.Key {
			continue
		}
		present = true
		removedServer := changed.After == "" && line.Is("server") && strings.Contains(changed.Before+" ", " "+line.Word(2)+" ")
		if removedServer || redact.Line(config.Written(line)) == changed.Before {
			return line.At(), changed.Key + " is back"
		}
	}
	if !present && changed.After != "" && (changed.Before == "" || !strings.HasPrefix(changed.Key, "server ")) {
		return section.At(), changed.Key + " is gone"
	}
	return at, ""
}

func drift(site *model.Site, change observe.Change) []check.Finding {
	var places []source.Span
	var undone []string
	for _, changed := range change.Lines {
		for _, section := range site.Config.Sections {
			if section.Title() != changed.Section || section.At().IsZero() || section.At().File.Name != changed.File {
				continue
			}
			if at, what := cameBack(section, changed); what != "" && !slices.Contains(undone, what) {
				places, undone = append(places, at), append(undone, what)
			}
		}
	}
	if len(undone) == 0 {
		return nil
	}
	f := check.Finding{Subject: "change " + change.ID}
	f.Rate(check.Warning, check.Observed)
	f.Point(places...)
	f.Title = "An earlier change has been undone: " + phrase.List(undone)
	f.Cause = "fairway made change " + change.ID + " on " + phrase.Time(change.Time) + ", and something has written the old text back."
	for _, file := range site.Files {
		if notice := file.ManagedBy(); !notice.IsZero() && file.File == f.At.File {
			f.Quote(notice.Cite())
			f.Cause += " The file's header says that configuration management owns it."
		}
	}
	f.Fix = check.Fix{Summary: "Make the change in whatever generates the file, or it will be undone again. To repeat it here:", Commands: []string{change.Command}}
	return []check.Finding{f}
}
