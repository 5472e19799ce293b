package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"fairway/internal/doctor"
	"fairway/internal/phrase"
	"fairway/internal/remote"
	"fairway/internal/report"
)

const (
	// maxLogins stays below the 10 logins at once from which a jump host's sshd drops some.
	maxLogins = 8
	maxAnswer = 64 << 20
)

// writeAnswer is the JSON report for a fairway that compares hosts.
func writeAnswer(w io.Writer, d *doctor.Diagnosis, r *report.Report) error {
	return json.NewEncoder(w).Encode(remote.Answer{Report: *r, Drawn: r.Pictures, Gathered: r.Time, Outlines: remote.Outlines(d.World, secretsOf(d))})
}

func (r *remoteRun) doctor() error {
	visits := make([]remote.Visit, len(r.hosts))
	words := r.words([]string{"format", "fail-on", "verbose"}, "--format=json")
	var running sync.WaitGroup
	slots := make(chan struct{}, maxLogins)
	for i, host := range r.hosts {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			visits[i] = r.visit(host, words)
		})
	}
	running.Wait()
	var unread []remote.Host
	for _, v := range visits {
		if v.Problem != "" {
			unread = append(unread, v.Host)
		}
	}
	merged, format, none := remote.Merge(visits), flagValue(r.cmd, "format"), len(unread) == len(visits)
	if !none || format != "text" {
		if err := writeReport(r.streams.Out, merged, format, flagValue(r.cmd, "verbose") == "true"); err != nil {
			return err
		}
	}
	if format == "text" {
		if err := suggestFix(r.streams.Out, merged, r.cmd, r.paths(), false); err != nil {
			return err
		}
	}
	switch {
	case none:
		lines := []string{"no host could be diagnosed."}
		for _, in := range merged.Inputs {
			lines = append(lines, in.Unread())
		}
		return errors.New(strings.Join(lines, "\n"))
	case merged.Count("error") > 0 || merged.Count(flagValue(r.cmd, "fail-on")) > 0:
		return errProblem
	case len(unread) > 0:
		return errors.New(phrase.List(hostNames(unread)) + " could not be diagnosed, and may not be healthy")
	}
	return nil
}

func (r *remoteRun) paths() []string {
	files, _ := r.cmd.Flags().GetStringArray("file") // A command without the flag has none.
	return slices.Concat(files, r.args)
}

func (r *remoteRun) visit(host remote.Host, words []string) remote.Visit {
	var answer boundedBuffer
	var complaint string
	status, err := r.client.Run(r.cmd.Context(), host, words, remote.Output{Stdout: &answer, Remark: func(line string) {
		if text, first := strings.CutPrefix(line, "fairway: "); first {
			complaint = strings.TrimSuffix(text, ".")
		} else if complaint == "" {
			r.remark(host, line)
		}
	}})
	if err != nil {
		return remote.Visit{Host: host, Problem: err.Error()}
	}
	v := remote.Visit{Host: host}
	if v.Answer, err = remote.ParseAnswer(answer.content.Bytes()); status > exitProblem {
		v.Problem = cmp.Or(complaint, fmt.Sprintf("fairway ended there with status %d", status))
	} else if err != nil {
		v.Problem = err.Error()
	}
	return v
}

type boundedBuffer struct{ content bytes.Buffer }

func (b *boundedBuffer) Write(text []byte) (int, error) {
	if b.content.Len()+len(text) > maxAnswer {
		return 0, fmt.Errorf("its answer is larger than %d MiB", maxAnswer>>20)
	}
	return b.content.Write(text)
}

// collect has the host mask and pack its evidence, so no secret crosses the link.
func (r *remoteRun) collect() error {
	host, output := r.hosts[0], flagValue(r.cmd, "output")
	if len(r.hosts) > 1 {
		return errors.New("a bundle holds one host: run collect once for each")
	}
	if err := checkOutput(output, r.streams); err != nil {
		return err
	}
	return writeOutput(r.cmd.Context(), output, r.streams, func(ctx context.Context, w io.Writer) error {
		status, err := r.client.Run(ctx, host, r.words([]string{"output"}, "--output=-"), r.output(host, w))
		if err != nil {
			return fmt.Errorf("%s: %w", host, err)
		} else if status != exitFine {
			return fmt.Errorf("nothing could be collected on %s", host)
		}
		return nil
	})
}
