package logs

import (
	"bytes"
	"strings"
	"testing"

	"fairway/internal/haproxy/logs/loggen"
)

func generated(t testing.TB, size int64, format loggen.Format) []byte {
	t.Helper()
	var log bytes.Buffer
	if err := loggen.Write(&log, size, format); err != nil {
		t.Fatal(err)
	}
	return log.Bytes()
}

func BenchmarkRead(b *testing.B) {
	for _, input := range []struct {
		name string
		log  []byte
	}{
		{"tcplog", generated(b, 32<<20, loggen.TCP)},
		{"httplog", generated(b, 32<<20, loggen.HTTP)},
		{"state-changes", []byte(strings.Repeat(syslog+down+"\n"+syslog+up+"\n", 10000))},
		{"other-programs", []byte(strings.Repeat("Mar  2 10:00:00 lb1 sshd[7]: Accepted publickey for ops from 192.0.2.7 port 50122 ssh2\n", 50000))},
		{"small", []byte(syslog + down + "\n" + syslog + tcpLine + "\n")},
	} {
		b.Run(input.name, func(b *testing.B) {
			b.SetBytes(int64(len(input.log)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Read(bytes.NewReader(input.log), Options{Now: now()}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
