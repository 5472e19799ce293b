package container

import (
	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/syntax"
	"fairway/internal/model"
	"fairway/internal/phrase"
)

func busyPolling() check.Check {
	return check.Check{ID: "busy-polling", When: (*model.Site).HasRuntime, Needs: []check.Need{check.Config}, Explains: []string{cpuID}, Run: neverSleeps}
}

func busyPollingLine(site *model.Site) *syntax.Line {
	on, off := site.GlobalLine("busy-polling"), site.GlobalLine("no", "busy-polling")
	if on != nil && off != nil && (off.Span.File != on.Span.File || off.Span.Start > on.Span.Start) {
		return nil
	}
	return on
}

func neverSleeps(site *model.Site) []check.Finding {
	line := busyPollingLine(site)
	if line == nil {
		return nil
	}
	f := aboutProcess(site)
	f.Point(line.At())
	f.Rate(check.Warning, check.Risk)
	f.Title = "busy-polling keeps a core busy for each of HAProxy's threads"
	f.Cause = "It tells HAProxy never to sleep while it waits for traffic. That saves microseconds on a machine of its own; on a shared node it takes CPU from everything else, and uses up a quota."
	if p := busy(site); p != nil {
		f.Basis = check.Observed
		f.Quote(p.CPU().At)
	} else if site.Busiest() != nil || !site.InContainer() {
		f.Severity = check.Info
	}
	f.Fix = check.Fix{Summary: phrase.Sentences("Remove it, unless HAProxy has cores of its own.", hostFileNote(site)), Edits: config.DeleteLine(line.At()), Optional: f.Severity == check.Info}
	return []check.Finding{f}
}
