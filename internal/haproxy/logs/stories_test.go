package logs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// story is a log and what it must give. In testdata, "=== title" starts one, and each line
// that starts with "--> " describes an event.
type story struct {
	name, log string
	want      []string
}

func stories(t testing.TB) []story {
	t.Helper()
	files, _ := filepath.Glob("testdata/*.txt")
	var all []story
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			if title, ok := strings.CutPrefix(line, "=== "); ok {
				all = append(all, story{name: filepath.Base(file) + "/" + strings.TrimSpace(title)})
			} else if s := &all[len(all)-1]; strings.HasPrefix(line, "--> ") {
				s.want = append(s.want, strings.TrimSpace(line[4:]))
			} else {
				s.log += line
			}
		}
	}
	if len(all) == 0 {
		t.Fatal("no stories in testdata")
	}
	return all
}

func TestStories(t *testing.T) {
	for _, s := range stories(t) {
		t.Run(s.name, func(t *testing.T) {
			timeline := read(t, s.log)
			wantEvents(t, timeline, s.want...)
			wantEvents(t, read(t, strings.ReplaceAll(s.log, "\n", "\r\n")), s.want...)
			if isLog := !strings.HasPrefix(s.name, "not-logs"); isLog != (timeline.Recognised > 0) {
				t.Errorf("%d lines recognised", timeline.Recognised)
			}
		})
	}
}
