package logs

import "time"

// instant is nanoseconds since 1970, or 0 for no time. Unlike time.Time it is cheap to
// compare and to store for every line.
type instant int64

const (
	// futureSlack allows for a log written in a zone ahead of the reader's.
	futureSlack = 26 * time.Hour
	// zoneStep divides every zone's offset.
	zoneStep  = 15 * time.Minute
	localZone = -1 << 20
)

// minute is a date as written. Its year is 0 if omitted, and its zone is seconds east or localZone.
type minute struct{ year, month, day, hour, minute, zone int32 }

// clock reads the times of one file.
type clock struct {
	now, since time.Time
	// first and current are the times of the first and the latest line that had one.
	first, current instant
	// forwards and backwards count the steps that time took.
	forwards, backwards int
	// guessedYear marks a file with times that omit the year.
	guessedYear bool
	// acceptShift turns HAProxy's accept dates, read as local time, into the times of the prefixes.
	acceptShift instant
	// acceptMinute is the latest accept date up to its seconds, and acceptStart its time.
	acceptMinute [18]byte
	acceptStart  instant
	cache        [2]struct {
		key minute
		at  instant
	}
}

func newClock(opts Options) clock { return clock{now: opts.Now, since: opts.Since} }

func (c *clock) advance(at instant) {
	switch {
	case c.first == 0:
		c.first = at
	case at > c.current:
		c.forwards++
	case at < c.current:
		c.backwards++
	}
	c.current = at
}

// newestFirst reports whether the file runs backwards, as from journalctl -r.
func (c *clock) newestFirst() bool { return c.backwards >= 2 && c.forwards == 0 }

func (c *clock) tooOld(at instant) bool {
	return !c.since.IsZero() && at != 0 && time.Unix(0, int64(at)).Before(c.since)
}

func (c *clock) time(at instant) time.Time {
	if at == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(at)).In(c.now.Location())
}

func (c *clock) stamp(at instant, line int) Stamp { return Stamp{c.time(at), seqOf(line)} }

// seqOf leaves a gap, so that an event can be placed just before a line.
func seqOf(line int) int64 { return 2 * int64(line) }

// resolve returns the start of a minute, or 0 if there is no such date.
func (c *clock) resolve(m minute) instant {
	for i := range c.cache {
		if c.cache[i].key == m {
			return c.cache[i].at
		}
	}
	c.cache[1] = c.cache[0]
	c.cache[0].key, c.cache[0].at = m, c.compute(m)
	return c.cache[0].at
}

func (c *clock) compute(m minute) instant {
	if m.month < 1 || m.month > 12 || m.day < 1 || m.hour > 23 || m.minute > 59 {
		return 0
	}
	in := func(year int, zone *time.Location) (time.Time, bool) {
		t := time.Date(year, time.Month(m.month), int(m.day), int(m.hour), int(m.minute), 0, 0, zone)
		return t, year >= 1970 && year < 2200 && t.Day() == int(m.day)
	}
	if m.year != 0 {
		zone, east := c.now.Location(), time.Duration(0)
		if m.zone != localZone {
			zone, east = time.UTC, time.Duration(m.zone)*time.Second
		}
		if t, ok := in(int(m.year), zone); ok {
			return instant(t.Add(-east).UnixNano())
		}
		return 0
	}
	c.guessedYear = true
	latest := c.latest()
	for year := latest.Year(); year > latest.Year()-9; year-- {
		if t, ok := in(year, c.now.Location()); ok && !t.After(latest) {
			return instant(t.UnixNano())
		}
	}
	return 0
}

// latest is the last time that a date without a year can mean.
func (c *clock) latest() time.Time {
	if c.now.IsZero() {
		return time.Date(2000, time.December, 31, 23, 59, 59, 0, time.UTC)
	}
	return c.now.Add(futureSlack)
}

// learnShift compares the end of a connection by its accept date with the time of its prefix.
func (c *clock) learnShift(ended, prefix instant) {
	c.acceptShift = instant(time.Duration(prefix - ended).Round(zoneStep))
}

// align puts the end of a connection that was logged without a prefix on the file's time line.
func (c *clock) align(ended instant) instant {
	const halfYear = instant(183 * 24 * time.Hour)
	if c.guessedYear && c.current-(ended+c.acceptShift) > halfYear {
		// The year was guessed wrongly for the other lines. Follow them, to keep the order.
		t := c.time(ended)
		years := int((c.current - ended + halfYear) / (2 * halfYear))
		c.acceptShift = instant(t.AddDate(years, 0, 0).Sub(t))
	}
	ended += c.acceptShift
	// A line is written a moment after its connection ends, so never before the line above.
	if ended < c.current && c.current-ended < instant(time.Second) {
		return c.current
	}
	return ended
}
