package container

import (
	"cmp"
	"iter"
	"regexp"
	"slices"
	"strings"

	"fairway/internal/source"
)

// maxLogLine is how much of a log line is looked at.
const maxLogLine = 2048

var (
	killedLine  = regexp.MustCompile(`Killed process (\d+)(?:, UID \d+,)? \((.*?)\)(?:.*?total-vm:(\d+)kB, anon-rss:(\d+)kB)?`)
	victimLine  = regexp.MustCompile(`task_memcg=(.*?),task=(.*?),pid=(\d+)`)
	refusedLine = regexp.MustCompile(`__vm_enough_memory: pid: (\d+), comm: ([^,]+),`)
	eventPod    = regexp.MustCompile(`\bpod[= ]\\*"?(?:[\w.-]+/)?([a-z0-9][a-z0-9.-]*)`)
	eventName   = regexp.MustCompile(`(?:container=|containerName=\\*"|ContainerMetadata\{Name:|failed container |name=)([\w.-]+)`)
	eventExit   = regexp.MustCompile(`(?:exit_status:|exitCode=)(\d+)`)
	eventTry    = regexp.MustCompile(`Attempt:(\d+)`)
)

// linesWith yields the lines that hold a marker, without looking at the others.
func (b *block) linesWith(marker string) iter.Seq[source.Cite] {
	return func(yield func(source.Cite) bool) {
		for from := 0; ; {
			i := strings.Index(b.text[from:], marker)
			if i < 0 {
				return
			}
			line := source.Span{File: b.file, Start: from + i, End: from + i + 1}.FullLine()
			text := strings.TrimSpace(line.Text())
			if !yield(source.Cite{File: b.file.Name, Line: line.Line() + b.first - 1, Text: strings.Clone(text[:min(len(text), maxLogLine)])}) {
				return
			}
			from = max(line.End, from+i+1)
		}
	}
}

func (b *block) readLogs() {
	b.readKills()
	for _, sign := range []struct {
		marker string
		kind   EventKind
	}{
		{"restarting failed container", BackOff}, {"TaskOOM event", OOM}, {"container oom ", OOM},
		{"exit_status:", Exited}, {"exitCode=", Exited}, {"&ContainerMetadata{", Created},
		{"failed liveness probe", ProbeFailed}, {`probeType="Liveness"`, ProbeFailed},
	} {
		for at := range b.linesWith(sign.marker) {
			b.addEvent(sign.kind, at)
		}
	}
	slices.SortStableFunc(b.events, func(x, y Event) int { return cmp.Compare(x.At.Line, y.At.Line) })
	b.kills, b.events = b.kills[max(len(b.kills)-maxLogged, 0):], b.events[max(len(b.events)-maxLogged, 0):]
}

func (b *block) addEvent(kind EventKind, at source.Cite) {
	// The kubelet can print a container's whole spec, with its command and environment, and what a probe printed.
	e := Event{Kind: kind, At: at, Pod: submatch(eventPod, at.Text), Name: submatch(eventName, at.Text)}
	for _, private := range []string{"&Container{", "Env:[", " output="} {
		e.At.Text, _, _ = strings.Cut(e.At.Text, private)
	}
	if ids := containerID.FindAllString(at.Text, -1); len(ids) > 0 {
		e.ID = ids[0]
		if kind == Created {
			e.ID = ids[len(ids)-1]
		}
	}
	switch kind {
	case Created:
		if !strings.Contains(at.Text, "returns container id") {
			return
		}
		e.Number = integer(submatch(eventTry, at.Text))
	case Exited:
		// A command that was run inside a container ends with an id of its own.
		if ids := containerID.FindAllString(at.Text, 2); len(ids) == 0 || len(ids) == 2 && ids[0] != ids[1] {
			return
		}
		e.Number = integer(submatch(eventExit, at.Text))
	case BackOff, OOM, ProbeFailed:
	}
	b.found("runtime log")
	b.events = append(b.events, e)
}

func submatch(pattern *regexp.Regexp, text string) string {
	if m := pattern.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

func (b *block) readKills() {
	for at := range b.linesWith("Killed process ") {
		if m := killedLine.FindStringSubmatch(at.Text); m != nil {
			b.kills = append(b.kills, Kill{
				PID: integer(m[1]), Name: m[2], Virtual: number(m[3]) << 10, Resident: number(m[4]) << 10,
				ByCgroup: strings.Contains(at.Text, "Memory cgroup"), At: at,
			})
		}
	}
	for at := range b.linesWith("oom-kill:constraint") {
		if m := victimLine.FindStringSubmatch(at.Text); m != nil {
			b.kills = append(b.kills, Kill{PID: integer(m[3]), Name: m[2], Cgroup: m[1], ByCgroup: strings.Contains(at.Text, "_MEMCG"), At: at})
		}
	}
	for at := range b.linesWith("__vm_enough_memory") {
		if m := refusedLine.FindStringSubmatch(at.Text); m != nil {
			b.kills = append(b.kills, Kill{Refused: true, PID: integer(m[1]), Name: m[2], At: at})
		}
	}
	if b.kills = joinKills(b.kills); len(b.kills) > 0 {
		b.found("kernel log")
		slices.SortStableFunc(b.kills, func(x, y Kill) int { return cmp.Compare(x.At.Line, y.At.Line) })
	}
}

// joinKills makes one of the several lines that the kernel writes about a process.
func joinKills(lines []Kill) []Kill {
	var kills []Kill
	index := map[Kill]int{}
	for _, k := range lines {
		key := Kill{Refused: k.Refused, PID: k.PID, Name: k.Name}
		if i, seen := index[key]; seen {
			fillZero(&kills[i].Cgroup, k.Cgroup)
			fillZero(&kills[i].ByCgroup, k.ByCgroup)
		} else {
			index[key], kills = len(kills), append(kills, k)
		}
	}
	return kills
}

// ownEvents keeps the events of one container. The runtime logs ids alone, so other lines tie them to names.
func (e *Evidence) ownEvents(events []Event) []Event {
	c := cmp.Or(e.Container, &Container{})
	named := func(event Event) bool {
		if c.Pod != "" && event.Pod != "" {
			return c.Pod == event.Pod && (event.Name == "" || c.Name == "" || event.Name == c.Name)
		}
		if c.Name != "" || event.Name != "" {
			return event.Name != "" && event.Name == c.Name || c.Name == "" && looksLikeHAProxy("", nil, event.Name)
		}
		return mentionsHAProxy(event.Pod)
	}
	ids := map[string]bool{}
	for _, event := range events {
		if event.ID != "" && (named(event) || sameID(event.ID, c.ID)) {
			ids[event.ID] = true
		}
	}
	for _, k := range e.OwnKills() {
		if id := IDOf(k.Cgroup); id != "" {
			ids[id] = true
		}
	}
	return slices.DeleteFunc(events, func(event Event) bool { return !named(event) && !ids[event.ID] })
}
