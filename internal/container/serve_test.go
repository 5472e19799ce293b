package container

import (
	"reflect"
	"strings"
	"testing"
)

func TestParseServe(t *testing.T) {
	t.Parallel()
	usual := []string{DefaultServeFile}
	for args, want := range map[string]ServeLine{
		"serve": {Files: usual},
		"serve --drain-timeout 2s -f a --file=b c": {Files: []string{"a", "b", "c"}},
		"-f a serve --state-dir x --strict":        {Files: []string{"a"}, Strict: true},
		"serve --only a,b --only=c --discover k":   {Files: usual, Only: []string{"a", "b", "c"}, Discovers: true},
		"serve -fc --check=false":                  {Files: []string{"c"}},
		"serve -c":                                 {},
		"serve -cf a":                              {},
		"serve a --check":                          {},
		"serve --help":                             {},
		"server remove serve":                      {},
		"doctor serve":                             {},
		"help serve":                               {},
		"":                                         {},
	} {
		if got, serves := ParseServe(strings.Fields(args)); !reflect.DeepEqual(got, want) || serves != (want.Files != nil) {
			t.Errorf("%q gives %+v and %v, want %+v", args, got, serves, want)
		}
	}
}

func FuzzParseServe(f *testing.F) {
	f.Add("fairway serve -f a --only b,c -- d")
	f.Fuzz(func(t *testing.T, args string) {
		if line, serves := ServeIn(strings.Split(args, " ")); serves != (len(line.Files) > 0) {
			t.Errorf("it gives %+v and %v", line, serves)
		}
	})
}
