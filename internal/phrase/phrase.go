// Package phrase writes numbers, times and lists the way the reports say them.
package phrase

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time at the precision that a reader wants: "40 ms", "8.0 s", "3 h".
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
	case d < 10*time.Second && d%time.Second != 0:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour && d != time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

// Time is a moment as its log wrote it, without a zone, since most logs name none.
func Time(t time.Time) string { return t.Format("Jan 2 15:04:05") }

// Count is a number with its noun: "1 server", "3 servers".
func Count(n int, noun string) string {
	return strconv.Itoa(n) + " " + Agree(n, noun, noun+"s")
}

// Agree picks the form that goes with n things.
func Agree(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// maxListed keeps a sentence about a large backend readable.
const maxListed = 6

// List joins names: "a", "a and b", "a, b and c". A long list ends in "and 9 more".
func List(names []string) string {
	switch n := len(names); {
	case n < 2:
		return strings.Join(names, "")
	case n > maxListed:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed-1], ", "), n-maxListed+1)
	default:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	}
}

// Sentences joins the parts that are not empty.
func Sentences(parts ...string) string {
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

// ShellWord quotes text for a command that the user may paste, so that it stays one argument.
func ShellWord(text string) string {
	plain := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("-_./:=@,+", r)
	}
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !plain(r) }) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
