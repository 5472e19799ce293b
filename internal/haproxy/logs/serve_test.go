package logs

import (
	"strings"
	"testing"
)

func FuzzServeRefusals(f *testing.F) {
	f.Add("/etc/a.cfg:12: `source` is not supported: remove it\nfairway: cannot read b.cfg: no such file\n")
	f.Fuzz(func(t *testing.T, output string) {
		lines := strings.Split(output, "\n")
		for _, e := range ServeRefusals("serve -c", output) {
			if line := lines[e.Cite.Line-1]; !strings.HasPrefix(line, e.ConfigFile) || !strings.HasSuffix(line, e.Detail) || e.ConfigLine < 0 {
				t.Errorf("%q gives %+v", line, e)
			}
		}
	})
}
