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
	cache       [2]struct {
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

// digits reads b as a number, or returns -1.
func digits(b []byte) int32 {
	var n int32
	for _, c := range b {
		if !isDigit(c) {
			return -1
		}
		n = n*10 + int32(c-'0')
	}
	return n
}

func monthNumber(b []byte) int32 {
	const names = "JanFebMarAprMayJunJulAugSepOctNovDec"
	for i := 0; i < len(names); i += 3 {
		if b[2] == names[i+2] && b[1] == names[i+1] && b[0] == names[i] {
			return int32(i/3 + 1)
		}
	}
	return 0
}

// timeOfDay reads "15:04:05" with any fraction. It fills in m, and returns the time past that
// minute and the length read, which is 0 if there is no time.
func timeOfDay(b []byte, m *minute) (past instant, n int) {
	if len(b) < 8 || b[2] != ':' || b[5] != ':' {
		return 0, 0
	}
	m.hour, m.minute = digits(b[:2]), digits(b[3:5])
	second := digits(b[6:8])
	if m.hour|m.minute|second < 0 || second > 60 {
		return 0, 0
	}
	past, n = instant(second)*instant(time.Second), 8
	if len(b) > 9 && (b[8] == '.' || b[8] == ',') && isDigit(b[9]) {
		unit := instant(time.Second)
		for n = 9; n < len(b) && isDigit(b[n]); n++ {
			unit /= 10
			past += instant(b[n]-'0') * unit
		}
	}
	return past, n
}

// at completes the work of a time reader, which returns a time and its length, or two zeros.
func (c *clock) at(m minute, past instant, n int) (instant, int) {
	if start := c.resolve(m); start != 0 {
		return start + past, n
	}
	return 0, 0
}

// isoTime reads "2006-01-02T15:04:05.000Z07:00" and its looser forms.
func (c *clock) isoTime(b []byte) (instant, int) {
	if len(b) < 19 || (b[4] != '-' && b[4] != '/') || b[7] != b[4] || (b[10] != 'T' && b[10] != ' ') {
		return 0, 0
	}
	m := minute{year: digits(b[:4]), month: digits(b[5:7]), day: digits(b[8:10]), zone: localZone}
	past, n := timeOfDay(b[11:], &m)
	if n == 0 || m.year <= 0 {
		return 0, 0
	}
	n += 11
	switch zone := b[n:]; {
	case len(zone) > 0 && zone[0] == 'Z':
		m.zone = 0
		n++
	case len(zone) >= 5 && (zone[0] == '+' || zone[0] == '-'):
		size := 5
		if zone[3] == ':' && len(zone) > 5 {
			size = 6
		}
		hours, minutes := digits(zone[1:3]), digits(zone[size-2:size])
		if hours|minutes < 0 {
			return 0, 0
		}
		if m.zone = hours*3600 + minutes*60; zone[0] == '-' {
			m.zone = -m.zone
		}
		n += size
	}
	return c.at(m, past, n)
}

// syslogTime reads "Jan _2 15:04:05", also with the padding lost.
func (c *clock) syslogTime(b []byte) (instant, int) {
	if len(b) < 15 || b[3] != ' ' {
		return 0, 0
	}
	m, start := minute{month: monthNumber(b), zone: localZone}, 7
	switch {
	case b[4] == ' ':
		m.day = digits(b[5:6])
	case b[5] == ' ':
		m.day, start = digits(b[4:5]), 6
	default:
		m.day = digits(b[4:6])
	}
	past, n := timeOfDay(b[start:], &m)
	if n == 0 {
		return 0, 0
	}
	return c.at(m, past, start+n)
}

// klogTime reads "0102 15:04:05.000000".
func (c *clock) klogTime(b []byte) (instant, int) {
	if len(b) < 13 || b[4] != ' ' {
		return 0, 0
	}
	m := minute{month: digits(b[:2]), day: digits(b[2:4]), zone: localZone}
	past, n := timeOfDay(b[5:], &m)
	if n == 0 {
		return 0, 0
	}
	return c.at(m, past, 5+n)
}

// alertTime reads the "358/082347" of HAProxy before 2.4, whose days count from 0.
func (c *clock) alertTime(b []byte) instant {
	day, hour, minute, second := digits(b[:3]), digits(b[4:6]), digits(b[6:8]), digits(b[8:10])
	latest := c.latest()
	if day|hour|minute|second < 0 || latest.Year() < 1972 || latest.Year() >= 2200 {
		return 0
	}
	c.guessedYear = true
	in := func(year int) time.Time {
		return time.Date(year, time.January, int(day)+1, int(hour), int(minute), int(second), 0, c.now.Location())
	}
	t := in(latest.Year())
	if t.After(latest) {
		t = in(latest.Year() - 1)
	}
	return instant(t.UnixNano())
}

// acceptTime reads "02/Jan/2006:15:04:05.000" as local time.
func (c *clock) acceptTime(b []byte) instant {
	if len(b) < 20 {
		return 0
	}
	m := minute{year: digits(b[7:11]), month: monthNumber(b[3:]), day: digits(b[:2]), zone: localZone}
	past, n := timeOfDay(b[12:], &m)
	if n == 0 || m.year <= 0 {
		return 0
	}
	at, _ := c.at(m, past, n)
	return at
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
