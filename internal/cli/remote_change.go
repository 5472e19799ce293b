package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"fairway/internal/change"
	"fairway/internal/phrase"
	"fairway/internal/remote"
	"fairway/internal/report"
)

const (
	applyWord = "--apply=true"
	// noPlan is an id that no plan has. With it, an interrupted change is undone and nothing more.
	noPlan = "none"
)

var (
	planHeading = regexp.MustCompile(`^Plan ([0-9a-f]+): `)
	// interruptedNotice starts "Change ID (what) was interrupted", which may be wrapped.
	interruptedNotice = regexp.MustCompile(`^Change \S+ \(`)
)

// transcript is what a host's output told.
type transcript struct {
	planID string
	// interrupted says that an earlier change waits to be undone, and recorded that a change was journalled.
	interrupted, recorded bool
}

// relay runs the words on a host and prints its output as text. The error sets the exit status.
func (r *remoteRun) relay(ctx context.Context, host remote.Host, words []string, asking bool) (transcript, error) {
	var told transcript
	lines := &remote.Lines{Each: func(line string) {
		if heading := planHeading.FindStringSubmatch(line); heading != nil && told.planID == "" {
			told.planID = heading[1]
		}
		told.interrupted = told.interrupted || interruptedNotice.MatchString(line)
		told.recorded = told.recorded || remote.NamesChange(line)
		if !asking || !strings.HasPrefix(line, "Nothing has been changed.") {
			fmt.Fprintln(r.streams.Out, report.Printable(host.AimLine(line)))
		}
	}}
	out := r.output(host, lines)
	if printsPatch(r.cmd) && terminalWidth(r.streams.Out) == 0 {
		// A patch applies only byte for byte.
		out.Stdout = r.streams.Out
	}
	status, err := r.client.Run(ctx, host, words, out)
	lines.Flush()
	switch {
	case err != nil:
		return told, fmt.Errorf("%s: %w", host, err)
	case status == exitProblem:
		return told, errProblem
	case status != exitFine:
		return told, errors.New("the command failed on " + string(host))
	}
	return told, nil
}

func (r *remoteRun) heading(i int) {
	if len(r.hosts) == 1 {
		return
	}
	page := report.Page{Style: styleFor(r.streams.Out, false)}
	if i > 0 {
		page.End()
	}
	page.Line(report.Bold, "== "+string(r.hosts[i]))
	fmt.Fprint(r.streams.Out, page.String())
}

// show runs a command that changes nothing on every host, whatever becomes of the others.
func (r *remoteRun) show() error {
	var problem error
	var failures []error
	for i, host := range r.hosts {
		r.heading(i)
		if _, err := r.relay(r.cmd.Context(), host, r.words(nil), false); errors.Is(err, errProblem) {
			problem = err
		} else if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) > 0 {
		return errors.Join(failures...)
	}
	return problem
}

// change goes through the hosts in order, and stops at the first on which the change fails.
func (r *remoteRun) change() error {
	several := len(r.hosts) > 1
	switch {
	case several && printsPatch(r.cmd):
		return errors.New("a patch is of one host's files: give one --host")
	case several && r.cmd.Name() == "rollback" && len(r.args) > 0:
		return errors.New("a change's id belongs to one host: give one --host, or no id to undo the latest change on each")
	case flagValue(r.cmd, "apply") != "true":
		return r.show()
	case flagValue(r.cmd, "yes") != "true" && !isTerminal(r.streams.In):
		return &change.Refusal{Reason: "there is no terminal to ask on: add --yes"}
	}
	var changed, unchanged []remote.Host
	asker := changeRun{changeFlags: &changeFlags{}, streams: r.streams, answers: bufio.NewReader(r.streams.In)}
	for i, host := range r.hosts {
		r.heading(i)
		told, err := r.changeOne(host, &asker)
		if err != nil {
			r.summarise(changed, unchanged, r.hosts[i:i+1], r.hosts[i+1:])
			return err
		}
		if told.recorded {
			changed = append(changed, host)
		} else {
			unchanged = append(unchanged, host)
		}
	}
	r.summarise(changed, unchanged, nil, nil)
	return nil
}

func (r *remoteRun) changeOne(host remote.Host, asker *changeRun) (transcript, error) {
	words := r.words(nil)
	if flagValue(r.cmd, "yes") != "true" {
		told, err := r.relay(r.cmd.Context(), host, r.words([]string{"apply", "yes"}), true)
		question, id := "Apply this plan on "+string(host)+"?", told.planID
		if id == "" && told.interrupted {
			question, id = "Undo the interrupted change on "+string(host)+"?", noPlan
		} else if id == "" || err != nil {
			return transcript{}, err
		}
		if err := asker.confirm(question); err != nil {
			return transcript{}, err
		}
		if wanted := flagValue(r.cmd, "plan"); wanted != "" {
			id = wanted
		}
		words = r.words([]string{"yes", "plan"}, "--yes", "--plan="+id)
	}
	// Ctrl-C ends the link and not the change, and the operator must be told so.
	ctx, stop := interruptible(r.cmd.Context())
	defer stop()
	told, err := r.relay(ctx, host, words, false)
	if errors.Is(err, remote.ErrLost) {
		look := "fairway history " + host.Flag()
		if dir := flagValue(r.cmd, "state-dir"); dir != "" {
			look += " --state-dir " + phrase.ShellWord(dir)
		}
		err = fmt.Errorf("%w.\nA change that has begun goes on there without the link, and completes or rolls back. To see which: %s", err, look)
	}
	return told, err
}

func (r *remoteRun) summarise(changed, unchanged, failed, untouched []remote.Host) {
	if len(r.hosts) == 1 {
		return
	}
	var parts []string
	for _, group := range []struct {
		label string
		hosts []remote.Host
	}{{"Changed", changed}, {"Nothing to change", unchanged}, {"Stopped at", failed}, {"Not touched", untouched}} {
		if len(group.hosts) > 0 {
			parts = append(parts, group.label+": "+strings.Join(hostNames(group.hosts), ", ")+".")
		}
	}
	page := report.Page{Style: styleFor(r.streams.Out, false)}
	page.End()
	page.Line(report.Bold, strings.Join(parts, " "))
	fmt.Fprint(r.streams.Out, page.String())
}
