package health

import (
	"fmt"
	"slices"
	"time"

	"fairway/internal/check"
	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/stat"
	"fairway/internal/model"
	"fairway/internal/phrase"
	"fairway/internal/source"
)

func deadlineTooShort() check.Check {
	return check.Check{
		ID: deadlineID, Needs: []check.Need{check.ServerStates},
		Explains: serverSymptoms(),
		Run: eachBackend(func(site *model.Site, b *model.Backend) (check.Finding, bool) {
			if f, fires := deadlineMissed(site, b); fires {
				return f, true
			}
			return deadlineAtRisk(site, b)
		}),
	}
}

// slowButWell reports whether a server whose check timed out looks slow, and not broken.
func slowButWell(site *model.Site, s *model.Server, timedOut []*model.Server) bool {
	latency := site.Latency(s)
	if latency.Exceeds(s.Deadlines(), s.Failure.Check.Status) {
		return true
	}
	if _, unready := model.Unready(site.ReadingsOf(s)); unready || s.Fails(stat.L4Timeout) || len(site.Hung(s)) > 0 {
		return false
	}
	if s.Probe != nil && s.Failing() && s.Failure.Flaps == 0 {
		// The probe waited longer than HAProxy does. A server that works is slow beyond that.
		return slices.ContainsFunc(s.Readings, model.Reading.Works)
	}
	// Servers seldom hang together, or again and again.
	together := s.Backend.All(timedOut) && (s.Backend.API != "" || len(timedOut) > 1)
	return together || s.Failure.Flaps > 0 || slices.ContainsFunc(s.Readings, model.Reading.Works)
}

func deadlineMissed(site *model.Site, b *model.Backend) (check.Finding, bool) {
	timedOut := b.Where(func(s *model.Server) bool {
		return s.Fails(stat.L7Timeout, stat.L6Timeout, stat.L4Timeout) && !s.Stale()
	})
	servers := preferFailing(slices.DeleteFunc(slices.Clone(timedOut), func(s *model.Server) bool { return !slowButWell(site, s, timedOut) }))
	if len(servers) == 0 {
		return check.Finding{}, false
	}
	first := servers[0]
	limits, worst := first.Deadlines(), worstLatency(site, servers)
	stage, limit, took := "health URL", limits.Reply, worst.Reply
	if !first.Fails(stat.L7Timeout) {
		stage, limit, took = "connection with its TLS handshake", limits.Connect, worst.Connect
	}
	if !b.Seen() || limit.Unknown {
		limit.Value = first.Failure.Check.Duration.Round(time.Second)
	}
	f := check.About(b, servers...)
	f.Faults = check.NoServerFaults()
	f.Point(source.FirstSet(limit.At, b.Health.Kind.At, first.Line.At()))
	f.QuoteFailures(servers)
	f.Quote(worst.Cites...)
	waits := "the check waits " + phrase.Duration(limit.Value)
	if limits.Shared && b.Seen() {
		waits += " (with no timeout check, inter limits the whole check)"
	} else if stage != "health URL" && b.Seen() {
		waits += " for it (the smaller of inter and timeout connect; timeout check does not cover it)"
	}
	f.Title = "HAProxy " + marks(b, servers) + " although " + phrase.Agree(len(servers), "it works", "they work")
	f.Cause = fmt.Sprintf("The %s needs %s and %s.", stage, phrase.Duration(took), waits)
	if took < limit.Value/2 || !worst.Exceeds(limits, first.Failure.Check.Status) {
		f.Basis = check.Inferred
		f.Title = "HAProxy " + marks(b, servers) + " because the " + stage + " is slower than the check's deadline"
		f.Cause = fmt.Sprintf("The %s takes longer than %s. How much longer was not measured: --probe does that, and tells a slow server from a hung one.", stage, waits[len("the check waits "):])
		if first.Fails(stat.L7Timeout) {
			worst.Reply = max(worst.Reply, limit.Value, etcdAnswer+time.Second)
		} else {
			worst.Connect = max(worst.Connect, limit.Value)
		}
	}
	if b.All(servers) && b.LastResort == nil {
		f.Cause += " With no server left, HAProxy closes every connection."
	}
	f.Cause = phrase.Sentences(f.Cause, whenOver(servers))
	f.Fix = longerDeadlines(b, worst)
	if b.API != "" && b.LastResort == nil && !b.IsLastResort {
		f.Fix.Summary += " A last-resort backend (fairway checks " + etcdID + ") also keeps a shared slowdown from becoming an outage."
	}
	return f, true
}

func deadlineAtRisk(site *model.Site, b *model.Backend) (check.Finding, bool) {
	servers := b.Where(func(s *model.Server) bool { return checked(s) && !s.Deadlines().Unknown() })
	if b.API == "" || b.Health.Kind.Value != config.HTTPCheck || len(servers) == 0 || !b.Timeouts.Check.IsSet() && !b.DefaultsKnown() {
		return check.Finding{}, false
	}
	limits, worst := servers[0].Deadlines(), worstLatency(site, servers)
	f := check.About(b, servers...)
	f.Point(source.FirstSet(limits.Reply.At, b.Health.Kind.At))
	f.Rate(check.Warning, check.Risk)
	switch reply := limits.Reply.Value; {
	case worst.Reply > reply && !site.Life.Stopped && !slices.ContainsFunc(servers, (*model.Server).PassesHTTP):
		f.Rate(check.Error, check.Inferred)
		f.Faults = check.NoServerFaults()
		f.Title = "HAProxy will mark working API servers DOWN: the health URL is slower than the check's deadline"
		f.Cause = fmt.Sprintf("The health URL needs %s and the check waits %s.", phrase.Duration(worst.Reply), phrase.Duration(reply))
	case twice(worst.Reply) > reply && worst.Reply > reply/2:
		f.Title = "The health URL takes more than half of the check's deadline"
		f.Cause = fmt.Sprintf("It needs %s and the check waits %s. A little more load marks working servers DOWN.", phrase.Duration(worst.Reply), phrase.Duration(reply))
	case twice(worst.Connect) > limits.Connect.Value && worst.Connect > limits.Connect.Value/2:
		f.Title = "The TLS handshake takes more than half of the check's deadline"
		f.Cause = fmt.Sprintf("It needs %s and the check waits %s. A little more load marks working servers DOWN.", phrase.Duration(worst.Connect), phrase.Duration(limits.Connect.Value))
	case reply <= etcdAnswer && !b.IsLastResort:
		f.Title = "The check waits only " + phrase.Duration(reply) + " for an API server"
		f.Cause = "Load or a slow etcd holds up the health URL on every server at once, for 4 s or more, and HAProxy would then mark them all DOWN."
		f.Fix = check.Fix{Summary: "Wait " + phrase.Duration(patientReply) + " for the answer.", Edits: allowEtcdAnswer(b)}
		return f, true
	default:
		return check.Finding{}, false
	}
	f.Quote(worst.Cites...)
	f.Fix = longerDeadlines(b, worst)
	return f, true
}

func worstLatency(site *model.Site, servers []*model.Server) model.Latency {
	var worst model.Latency
	for _, s := range servers {
		worst = worst.Max(site.Latency(s))
	}
	return worst
}

// twice doubles a time as the report prints it, to a whole second.
func twice(d time.Duration) time.Duration {
	return (2*d.Round(100*time.Millisecond) + time.Second - 1).Truncate(time.Second)
}

func longerDeadlines(b *model.Backend, worst model.Latency) check.Fix {
	before := b.Servers[0].Deadlines()
	was := b.Servers[0].ServerOptions
	will, reply := was, max(before.Reply.Value, twice(worst.Reply))
	var edits []source.Edit
	if reply > before.Reply.Value || before.Shared {
		edits = b.Section.Set("timeout check", config.FormatDuration(reply))
	}
	if need := twice(worst.Connect); worst.Connect > before.Connect.Value/2 {
		short := b.Where(func(s *model.Server) bool { return s.Line != nil && s.Inter.Value < need })
		inter := func(s *config.Server) source.Span { return s.Inter.At }
		edits = append(edits, config.SetServerOption(model.Configs(short), inter, "inter "+config.FormatDuration(need))...)
		will.Inter.Value = max(was.Inter.Value, need)
		if t := b.Timeouts.Connect.Value; t > 0 && t < need {
			edits = append(edits, b.Section.Set("timeout connect", config.FormatDuration(need))...)
		}
	}
	if !b.Seen() {
		return check.Fix{Summary: "Set timeout check to " + config.FormatDuration(reply) + ", twice the slowest answer. Pass haproxy.cfg to get the diff."}
	}
	return check.Fix{Edits: edits, Summary: fmt.Sprintf("Wait twice as long as the slowest answer. A server whose handlers hang is then marked DOWN in %s, not %s.",
		phrase.Duration(will.TimeToDown(reply)), phrase.Duration(was.TimeToDown(before.Reply.Value)))}
}
