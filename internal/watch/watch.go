// Package watch runs a diagnosis on a timer, and serves what it finds as metrics and as a page.
// It changes nothing.
package watch

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"fairway/internal/doctor"
	"fairway/internal/report"
	"fairway/internal/report/network"
)

// The names of the sources, as the metrics give them.
const (
	Balancer = "haproxy"
	Cluster  = "cluster"
)

// Source is something to look at again and again. Each has a timer of its own, so that an API
// server that hangs does not hold up the look at HAProxy.
type Source struct {
	Name     string
	Interval time.Duration
	// Longest is how long a look may take before it counts as stuck.
	Longest time.Duration
	// Look is never called twice at once. Its error must hold no secret.
	Look func(context.Context) (Round, error)
}

// Round is what one look found. Each part may be nil.
type Round struct {
	Diagnosis *doctor.Diagnosis
	Tests     *network.Tests
	// LogBytes is how much of the logs has been read in all rounds.
	LogBytes int64
}

// Options adjust a Watcher.
type Options struct {
	Version string
	// Confirm is how many rounds must show a change before it is believed.
	Confirm int
	// Out gets a line for everything that is raised or cleared, and Err one when a source fails or returns.
	Out, Err io.Writer
}

// Watcher holds what the latest rounds have found.
type Watcher struct {
	Options
	feeds []*feed
	// mutex guards the feeds' states.
	mutex sync.Mutex
	// printing is apart, so that a reader who has stopped does not block the metrics.
	printing sync.Mutex
}

// feed is a source with its state. Only masked text is kept from one round to the next.
type feed struct {
	Source
	tried, worked time.Time
	took          time.Duration
	good, failed  int
	// problem says why the latest round failed.
	problem string

	report   *report.Report
	gauges   []sample
	totals   totals
	alarms   alarms
	logBytes int64
	dropped  int
}

// New makes a Watcher that has not looked yet.
func New(opts Options, sources ...Source) *Watcher {
	w := &Watcher{Options: opts}
	for _, s := range sources {
		w.feeds = append(w.feeds, &feed{Source: s, tried: time.Now(), alarms: alarms{confirm: opts.Confirm}})
	}
	return w
}

// Run looks at each source until the context ends.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, f := range w.feeds {
		running.Go(func() {
			for ctx.Err() == nil {
				next := w.round(ctx, f)
				select {
				case <-ctx.Done():
				case <-time.After(time.Until(next)):
				}
			}
		})
	}
	running.Wait()
}

// hurried is the longest wait for the round that confirms or dismisses a change.
const hurried = 30 * time.Second

// round looks once, and says when to look again.
func (w *Watcher) round(ctx context.Context, f *feed) (next time.Time) {
	start := time.Now()
	found, err := look(ctx, f.Source)
	if ctx.Err() != nil {
		return start
	}
	w.mutex.Lock()
	before := f.problem
	news := f.take(found, err, start)
	problem, interval := f.problem, f.Interval
	if problem == "" && f.alarms.unsettled() {
		interval = min(interval, hurried)
	}
	w.mutex.Unlock()

	for _, line := range news {
		w.print(w.Out, line)
	}
	switch {
	case problem != "" && problem != before:
		w.print(w.Err, f.failure(problem))
	case problem == "" && before != "":
		w.print(w.Err, "The "+f.Name+" source can be read again.")
	}
	return start.Add(interval)
}

// look turns a panic into a failed round. Evidence that trips a check would otherwise end the
// watch at every start, and just when something is wrong.
func look(ctx context.Context, s Source) (found *harvest, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("fairway failed on this evidence (%T); fairway doctor shows where", cause)
		}
	}()
	round, err := s.Look(ctx)
	if err != nil {
		return nil, err
	}
	return harvestOf(round), nil
}

// take records a round, and returns what has been raised or cleared by it.
func (f *feed) take(found *harvest, err error, start time.Time) (news []string) {
	f.tried = time.Now()
	f.took = f.tried.Sub(start)
	if err != nil {
		// What was raised stays so, since nothing shows that it is over. Measurements are no longer known.
		f.failed, f.problem, f.gauges = f.failed+1, err.Error(), nil
		return nil
	}
	f.good, f.worked, f.problem = f.good+1, f.tried, ""
	f.report, f.gauges, f.logBytes, f.dropped = found.report, found.gauges, found.logBytes, found.dropped
	f.totals.add(found.increments, found.observations)
	return f.alarms.update(found.conditions)
}

func (s Source) failure(problem string) string {
	return "The " + s.Name + " source cannot be read, and is tried every " + s.Interval.String() + ": " + strings.Join(strings.Fields(problem), " ")
}

func (w *Watcher) print(to io.Writer, line string) {
	w.printing.Lock()
	defer w.printing.Unlock()
	fmt.Fprintln(to, time.Now().Format(time.RFC3339), report.Printable(line))
}

// Stuck names a source whose rounds have stopped, or is empty. A round that fails is not stuck.
func (w *Watcher) Stuck() string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if i := slices.IndexFunc(w.feeds, func(f *feed) bool { return time.Since(f.tried) > f.Interval+f.Longest }); i >= 0 {
		return w.feeds[i].Name
	}
	return ""
}
