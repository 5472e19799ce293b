package expect

import (
	"fmt"
	"strings"
	"testing"

	"fairway/internal/source"
)

func TestParseTakesEveryUsualLayout(t *testing.T) {
	for _, text := range []string{
		"a/b\tsvc/c/d\t53/udp\tdenied\twhy, and; so\n",
		"# note\n\na/b   svc/c/d 53/UDP Denied\r\n",
		"FROM,TO,PORT,VERDICT\na/b,svc/c/d,53/udp,denied,\"why, so\"\n,,,,\n",
		"```tsv\na/b svc/c/d 53/udp denied\n```\n",
		"sep=;\n\"a/b\";\"svc/c/d\";\"53/udp\";\"denied\"",
	} {
		all, err := Parse(source.NewFile("f", text))
		if err != nil || len(all) != 1 || fmt.Sprint(all[0].From, " ", all[0].To, " ", all[0].Packet, " ", all[0].Verdict) != "a/b svc/c/d 53/udp denied" {
			t.Errorf("%q gave %+v, %v", text, all, err)
		}
	}
}

func TestParseNamesTheLineAtFault(t *testing.T) {
	for text, want := range map[string]string{
		"\na b 80":                            "f:2: write FROM TO PORT VERDICT",
		"TO FROM PORT VERDICT\na b 80 denied": "f:1: write FROM TO",
		"a b 0 denied":                        `f:1: "0" is not a port`,
		"a b 80 maybe":                        "f:1: the verdict must be",
		"# only a note":                       "holds no expectation",
	} {
		if _, err := Parse(source.NewFile("f", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a/b\tc/d\t80\tallowed\n\"a\",b,icmp,mixed")
	f.Fuzz(func(t *testing.T, text string) {
		all, err := Parse(source.NewFile("f", text))
		if (err == nil) != (len(all) > 0) {
			t.Fatalf("%d expectations with error %v", len(all), err)
		}
		for _, e := range all {
			if e.From == "" || e.To == "" || e.At.Line == 0 {
				t.Fatalf("incomplete: %+v", e)
			}
		}
	})
}
