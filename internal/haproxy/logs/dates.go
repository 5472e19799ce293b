package logs

import "time"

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
	if len(b) == len("02/Jan/2006:15:04:05.000") && c.acceptStart != 0 && [18]byte(b) == c.acceptMinute {
		if seconds, millis := digits(b[18:20]), digits(b[21:]); seconds|millis >= 0 {
			return c.acceptStart + instant(seconds*1000+millis)*instant(time.Millisecond)
		}
	}
	m := minute{year: digits(b[7:11]), month: monthNumber(b[3:]), day: digits(b[:2]), zone: localZone}
	past, n := timeOfDay(b[12:], &m)
	if n == 0 || m.year <= 0 {
		return 0
	}
	if c.acceptMinute, c.acceptStart = [18]byte(b), c.resolve(m); c.acceptStart == 0 {
		return 0
	}
	return c.acceptStart + past
}
