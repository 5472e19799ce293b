package loading

import (
	"fairway/internal/check"
	"fairway/internal/model"
	"fairway/internal/source"
)

// maxProblems keeps the report on a file that is wrong throughout readable.
const maxProblems = 10

func syntaxError() check.Check {
	return check.Check{
		ID: "config-syntax", Needs: []check.Need{check.Config}, Explains: loadSymptoms(),
		Run: func(site *model.Site) []check.Finding {
			var found []check.Finding
			problems := site.Config.Problems
			for _, p := range problems[:min(len(problems), maxProblems)] {
				fix := check.Fix{Summary: "Correct the line.", Edits: p.Repair}
				found = append(found, refusedLine(site, p.At, p.Message, fix, nil)...)
			}
			for _, f := range site.Frontends {
				found = append(found, misfits(site, f)...)
			}
			for _, b := range site.Backends {
				for _, s := range b.Servers {
					if s.Line != nil && s.Check.Value && !s.Opaque && !s.Address.Unknown && s.Address.Path == "" && s.Plan().Port == 0 && !b.Health.Scripted && !s.FromTemplate && !s.Resolvers.IsSet() {
						fix := check.Fix{Summary: "Add the port to the address."}
						found = append(found, refusedLine(site, s.Line.At(), "server "+s.Name+" is checked, and has no port to check", fix, []string{s.Name, "port"})...)
						break
					}
				}
			}
			return found
		},
	}
}

func refusedLine(site *model.Site, at source.Span, why string, fix check.Fix, words []string) []check.Finding {
	f := check.Finding{Subject: "file " + at.File.Name, Fix: fix}
	f.Point(at)
	f.Title = "HAProxy refuses the file: " + why
	f.Cause = "One line that it cannot take stops it from loading any."
	return refusal{lines: []source.Span{at}, words: words}.rate(site, f)
}

// misfits finds what a frontend cannot hold, or cannot be joined to.
func misfits(site *model.Site, f *model.Frontend) []check.Finding {
	if line := f.Section.Find("server"); line != nil && !f.IsBackend {
		fix := check.Fix{Summary: "Move the servers to a backend section, or make this a listen section."}
		return refusedLine(site, line.At(), "a frontend cannot hold a server line", fix, nil)
	}
	if f.Mode.Value != "http" || f.Mode.Unknown {
		return nil
	}
	for _, b := range f.Backends {
		if b.Mode.Value != "tcp" || b.Mode.Unknown || !b.Mode.IsSet() && !b.DefaultsKnown() {
			continue
		}
		fix := check.Fix{Summary: "Give both the same mode."}
		if len(f.Backends) == 1 && f.EndsTLS() == nil {
			fix = check.Fix{Summary: "Put the frontend in mode tcp too.", Edits: f.ToTCPMode()}
		}
		why := "frontend " + f.Name + " is in mode http and its backend " + b.Name + " in mode tcp"
		return refusedLine(site, f.Mode.At, why, fix, []string{"incompatible", "'" + b.Name + "'"})
	}
	return nil
}
