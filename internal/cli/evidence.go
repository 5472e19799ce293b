package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fairway/internal/check"
	"fairway/internal/collect"
	"fairway/internal/doctor"
	"fairway/internal/evidence"
	"fairway/internal/probe"
	"fairway/internal/source"
)

const (
	defaultSilenceFile = ".fairway-ignore"
	maxSilenceFile     = 1 << 20
)

// evidenceFlags say what to look at.
type evidenceFlags struct {
	probe, noProbe      bool
	patience            time.Duration
	pid                 int
	since               age
	kubeconfig, context string
	silenceFile         string
	stateDir            string
}

func (e *evidenceFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&e.probe, "probe", false, "send requests to the servers and frontends that the files name")
	flags.BoolVar(&e.noProbe, "no-probe", false, "on this host, send no request to servers or frontends")
	flags.DurationVar(&e.patience, "probe-timeout", 15*time.Second, "the longest that probing may take")
	flags.IntVar(&e.pid, "pid", 0, "on this host, look only at the HAProxy with this process id")
	flags.Var(&e.since, "since", "leave out log lines older than this, such as 30m, 1h or 2d")
	flags.StringVar(&e.kubeconfig, "kubeconfig", "", "also probe the frontend with this kubeconfig's CA and credentials")
	flags.StringVar(&e.context, "context", "", "the kubeconfig context to use")
	flags.StringVar(&e.silenceFile, "ignore-file", "", "a file of findings to silence (default "+defaultSilenceFile+", if it exists)")
	cmd.MarkFlagsMutuallyExclusive("probe", "no-probe")
}

// age is a duration that may also be given in days.
type age time.Duration

func (a *age) Type() string { return "duration" }

func (a *age) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

func (a *age) Set(text string) error {
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			text = strconv.FormatUint(24*days, 10) + "h"
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return errors.New("give a length of time, such as 30m, 1h or 2d")
	}
	*a = age(d)
	return nil
}

// gather collects the evidence in the paths, or with none on this host.
func (e *evidenceFlags) gather(ctx context.Context, paths []string, streams Streams) (evidence.Bundle, doctor.Options, error) {
	opts := doctor.Options{Since: time.Duration(e.since)}
	probing := e.probe || len(paths) == 0 && !e.noProbe
	switch {
	case e.pid != 0 && len(paths) > 0:
		return evidence.Bundle{}, opts, errors.New("--pid looks at this host, so it takes no path")
	case (e.kubeconfig != "" || e.context != "") && !probing:
		return evidence.Bundle{}, opts, errors.New("a kubeconfig is used only for probing: add --probe")
	case e.patience <= 0:
		return evidence.Bundle{}, opts, errors.New("--probe-timeout must be more than 0")
	}
	var err error
	if opts.Silences, err = e.silences(); err != nil {
		return evidence.Bundle{}, opts, err
	}
	if probing {
		opts.Probe = &probe.Options{Patience: e.patience, Progress: progressOn(streams.Err, e.patience)}
		if e.kubeconfig != "" || e.context != "" {
			if opts.Probe.Credentials, err = probe.LoadCredentials(e.kubeconfig, e.context); err != nil {
				return evidence.Bundle{}, opts, err
			}
		}
	}
	var bundle evidence.Bundle
	if len(paths) > 0 {
		bundle = collect.Paths(paths, streams.In, time.Now())
	} else {
		bundle, opts.Instances, err = collect.Host(ctx, collect.HostOptions{PID: e.pid, Since: opts.Since})
	}
	// Someone who may not read the journal can still be helped without it.
	history, _ := storeIn(e.stateDir).Load()
	bundle.Add(history.Evidence(bundle)...)
	return bundle, opts, err
}

func (e *evidenceFlags) diagnose(ctx context.Context, paths []string, streams Streams) (*doctor.Diagnosis, error) {
	bundle, opts, err := e.gather(ctx, paths, streams)
	if err != nil {
		return nil, err
	}
	d := doctor.Diagnose(ctx, bundle, opts)
	if opts.Probe != nil && opts.Probe.Progress != nil {
		fmt.Fprint(streams.Err, clearLine)
	}
	return d, ctx.Err()
}

func (e *evidenceFlags) silences() ([]*check.Silence, error) {
	name := e.silenceFile
	if name == "" {
		if _, err := os.Stat(defaultSilenceFile); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return nil, nil
		}
		name = defaultSilenceFile
	}
	text, err := evidence.Item{Open: func() (io.ReadCloser, error) { return os.Open(name) }}.Text()
	if err != nil {
		return nil, fmt.Errorf("cannot read the ignore file: %w", err)
	}
	defer text.Close()
	content, err := io.ReadAll(io.LimitReader(text, maxSilenceFile+1))
	if err == nil && len(content) > maxSilenceFile {
		err = errors.New("it is larger than 1 MiB")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return check.ParseSilences(source.NewFile(name, string(content)))
}

const clearLine = "\r\x1b[K"

func progressOn(w io.Writer, limit time.Duration) func(done, total int) {
	if terminalWidth(w) == 0 || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return func(done, total int) {
		fmt.Fprintf(w, "%sProbing: %d of %d requests done (at most %s in all)", clearLine, done, total, limit)
	}
}
