// Package bench measures the fairway binary beside its peers. scripts/bench runs it.
package bench

import (
	"errors"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"fairway/internal/lab"
)

func build(b *testing.B) string {
	binary, err := lab.BuildFairway(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	return binary
}

// meter sums up the runs of one program.
type meter struct {
	name        string
	walls, cpus []time.Duration
	peakBytes   int64
}

// run runs the program once. Exit status 1, a problem found, counts as having done the job.
func (m *meter) run(b *testing.B, stdin io.Reader, program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Stdin = stdin
	start := time.Now()
	out, err := cmd.CombinedOutput()
	m.walls = append(m.walls, time.Since(start))
	if exit := (*exec.ExitError)(nil); err != nil && (!errors.As(err, &exit) || exit.ExitCode() != 1) {
		b.Fatalf("%s: %v: %s", program, err, out)
	}
	m.cpus = append(m.cpus, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok && runtime.GOOS == "darwin" {
		m.peakBytes = max(m.peakBytes, usage.Maxrss)
	} else if ok {
		m.peakBytes = max(m.peakBytes, usage.Maxrss<<10)
	}
}

// report prints the median times and the peak memory of each program.
func report(b *testing.B, meters ...*meter) {
	median := func(all []time.Duration) float64 {
		return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	for _, m := range meters {
		b.ReportMetric(median(m.walls), m.name+"-ms")
		b.ReportMetric(median(m.cpus), m.name+"-cpu-ms")
		b.ReportMetric(float64(m.peakBytes)/(1<<20), m.name+"-MiB")
	}
}
