package logs

import (
	"strings"
	"time"
)

// maxTold is the longest line that is read as a person's paragraph.
const maxTold = 2048

// readToldAnswer reads a timed answer that a person reports in a sentence, such as "/readyz returns
// 200 but takes about 6 seconds". The rest of the line may hold other evidence.
func (r *reader) readToldAnswer(m *message) bool {
	if m.framed || m.dated || len(m.text) > maxTold || !containsAny(m.text, "healthz", "readyz", "livez") || strings.HasPrefix(m.text, "#") {
		return false
	}
	if c := r.session.command; c != nil && c.relays() && !c.doubtful {
		return false
	}
	told := false
	for text := range strings.SplitSeq(m.text, ". ") {
		if n, ok := parseTold(text); ok {
			e := m.event(Answer)
			e.Code, e.Took, e.Address, e.Path = n.code, n.took, n.address, n.path
			e.Cite.Text, e.Retyped, told = strings.TrimSpace(text), true, true
			r.add(e)
		}
	}
	return told
}

// parseTold wants a health URL, its success and how long it takes. A sentence that supposes,
// denies or tells of a failure gives nothing.
func parseTold(text string) (n note, ok bool) {
	words := strings.Fields(lowerASCII(text))
	for i, w := range words {
		switch w = strings.Trim(w, "`'\",;:.()!"); w {
		case "if", "should", "would", "could", "may", "might", "must", "unless", "not", "never", "doesn't", "didn't", "used",
			"expect", "expected", "fails", "failed", "hangs", "times", "timed":
			return n, false
		case "200", "ok", "succeeds":
			n.code = 200
		case "takes", "take", "took", "taking", "needs", "after", "in":
			n.took = max(n.took, toldDuration(words[i+1:]))
		case "healthz", "readyz", "livez":
			n.path = "/" + w
		default:
			if statusCode(w) >= 400 && toldDuration(words[i:]) == 0 {
				return n, false
			}
			if strings.Contains(w, "://") || strings.HasPrefix(w, "/") {
				if address, path := splitURL(w); isHealthPath(path) {
					n.address, n.path = address, path
				}
			}
		}
	}
	return n, n.code != 0 && n.took > 0 && n.path != "" && !strings.HasSuffix(text, "?")
}

// toldDuration reads "about 6 seconds" or "~6s", and of "6-8 s" the upper end. It is 0 without a unit.
func toldDuration(words []string) time.Duration {
	const reach = 5
	for i, w := range words[:min(len(words), reach)] {
		switch w {
		case "about", "around", "roughly", "approximately", "approx", "nearly", "almost", "over", "up", "to", "like", "~":
			continue
		}
		if w = strings.TrimPrefix(w, "~"); w == "" || !isDigit(w[0]) {
			return 0
		}
		w = w[strings.LastIndexByte(w, '-')+1:]
		if took, unit := leadingDuration(w + " " + strings.Join(words[i+1:min(i+2, len(words))], "")); unit {
			return took
		}
	}
	return 0
}
