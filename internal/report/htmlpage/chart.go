package htmlpage

import (
	"fmt"
	"slices"
	"time"

	"fairway/internal/phrase"
	"fairway/internal/report"
)

// percent is a position across a track. SVG takes it as an attribute, so the page needs no inline
// style and no script to fit any width.
type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// chart is a timeline, or a part of one.
type chart struct {
	Caption string
	Lanes   []lane
	Ticks   []tick
	// Loads cross every lane.
	Loads []percent
}

type lane struct {
	Name  string
	Bars  []bar
	Marks []mark
}

type bar struct {
	X, Width     percent
	Class, Title string
}

type mark struct {
	X            percent
	Class, Title string
}

// tick is a label on an axis. A Minor one gives way on a narrow screen.
type tick struct {
	X     percent
	Label string
	Minor bool
}

// chartsOf adds a closer look at the latest trouble where the whole is too long to show it.
func chartsOf(t report.Timeline) []chart {
	if len(t.Lanes) == 0 {
		return nil
	}
	charts := []chart{chartOf(t, t.From, t.To)}
	whole := t.To.Sub(t.From)
	var from, to time.Time
	for _, m := range slices.Backward(t.Moments) {
		switch {
		case m.Time.IsZero() || to.IsZero() && m.Kind != report.Fault && m.Kind != report.Recovery:
		case to.IsZero():
			from, to = m.Time, m.Time
		case from.Sub(m.Time) < whole/20:
			from = m.Time
		}
	}
	if burst := to.Sub(from); burst > 0 && burst < whole/10 {
		margin := max(burst/5, time.Second)
		closer := chartOf(t, from.Add(-margin), to.Add(margin))
		closer.Caption = "The latest trouble, closer: " + closer.Caption
		charts = append(charts, closer)
	}
	return charts
}

func chartOf(t report.Timeline, from, to time.Time) chart {
	span := to.Sub(from)
	at := func(moment time.Time) percent {
		return percent(min(max(100*float64(moment.Sub(from))/float64(span), 0), 100))
	}
	c := chart{Caption: phrase.Duration(span.Round(time.Second)) + " from " + phrase.Time(from), Ticks: timeTicks(from, to, at)}
	for _, l := range t.Lanes {
		drawn := lane{Name: l.Name}
		for _, s := range l.Spells {
			// The shortest outage must still be seen.
			const thinnest = 0.3
			if s.To.After(from) && s.From.Before(to) {
				title := fmt.Sprintf("%s from %s, for %s", spellWords(s.State), phrase.Time(s.From), phrase.Duration(s.To.Sub(s.From)))
				drawn.Bars = append(drawn.Bars, bar{at(s.From), max(at(s.To)-at(s.From), thinnest), string(s.State), title})
			}
		}
		slices.SortStableFunc(drawn.Bars, func(a, b bar) int { return int(100 * (b.Width - a.Width)) })
		for _, m := range t.Moments {
			if m.Lane != l.Name || m.Time.Before(from) || m.Time.After(to) {
				continue
			}
			if m.Kind == report.Load {
				c.Loads = append(c.Loads, at(m.Time))
			}
			drawn.Marks = append(drawn.Marks, mark{at(m.Time), string(m.Kind), phrase.Time(m.Time) + " " + m.What})
		}
		c.Lanes = append(c.Lanes, drawn)
	}
	return c
}

func spellWords(state report.SpellState) string {
	switch state {
	case report.Up:
		return "Up"
	case report.Down:
		return "Down"
	case report.Maint:
		return "Out of use"
	}
	return "Presumed up"
}

// timeTicks puts up to seven labels on round times of the log's own zone.
func timeTicks(from, to time.Time, at func(time.Time) percent) []tick {
	const most, day = 7, 24 * time.Hour
	span := to.Sub(from)
	step := (span/most/day + 1) * day
	for _, seconds := range []time.Duration{1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600} {
		if span/(seconds*time.Second) < most {
			step = seconds * time.Second
			break
		}
	}
	format := "15:04:05"
	switch {
	case step >= day:
		format = "Jan 2"
	case span > day:
		format = "Jan 2 15:04"
	case step >= time.Minute:
		format = "15:04"
	}
	var ticks []tick
	midnight := time.Date(from.Year(), from.Month(), from.Day(), 0, 0, 0, 0, from.Location())
	first := midnight.Add(from.Sub(midnight) / step * step)
	for i := range time.Duration(most + 2) {
		// A label at the very edge would be cut off.
		if moment := first.Add(i * step); at(moment) > 4 && at(moment) < 96 {
			ticks = append(ticks, tick{at(moment), moment.Format(format), len(ticks)%2 == 1})
		}
	}
	return ticks
}
