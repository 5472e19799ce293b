package host

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// MaxJournal is how much of the journal is read, from its newest entry back.
const MaxJournal = 32 << 20

// Journal is an instance's part of the systemd journal.
type Journal struct {
	// Command prints the same entries.
	Command string
	Text    []byte
	// Partial says that the size limit or the time ran out, so that the older entries are lacking.
	Partial bool
}

// Journal reads the entries of the instance's unit, or else of its processes, from a time on.
// It is empty if the host keeps no journal. An error is an *Obstacle.
func (in Instance) Journal(ctx context.Context, since time.Time) (Journal, error) {
	program := findProgram("journalctl")
	if program == "" || !exists("/run/systemd/journal") && !exists("/var/log/journal") {
		return Journal{}, nil
	}
	match := []string{"-u", in.Unit}
	switch {
	case in.Unit != "":
	case !in.Running() && in.Serve != nil:
		return Journal{}, nil
	case !in.Running():
		match = []string{"-t", "haproxy"}
	default:
		match = nil
		first := time.Now()
		for _, p := range in.Processes() {
			match = append(match, "_PID="+strconv.Itoa(p.PID))
			if p.Started.Before(first) {
				first = p.Started
			}
		}
		// Before that, the pids were those of other programs.
		if first.After(since) {
			since = first
		}
	}
	j := Journal{Command: "journalctl " + strings.Join(match, " ")}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Newest first, so that a limit costs the entries that matter least.
	cmd := exec.CommandContext(ctx, program, append([]string{
		"--no-pager", "--quiet", "--reverse", "--output=short-iso", "--since=@" + strconv.FormatInt(max(0, since.Unix()), 10)}, match...)...)
	complaints := &limitedBuffer{limit: 1024}
	cmd.Stderr, cmd.WaitDelay, cmd.Env = complaints, OutputGrace, append(os.Environ(), "SYSTEMD_COLORS=0")
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	tooLarge := false
	if err == nil {
		text, _ := io.ReadAll(io.LimitReader(pipe, MaxJournal+1))
		if tooLarge = len(text) > MaxJournal; tooLarge {
			stop()
		}
		j.Text, err = oldestFirst(text[:min(len(text), MaxJournal)]), cmd.Wait()
		j.Partial = tooLarge || err != nil
	}
	complaint, _, _ := strings.Cut(complaints.String(), "\n")
	switch {
	case len(j.Text) > 0:
	case tooLarge:
		return j, &Obstacle{fmt.Sprintf("its newest entry is larger than %d MiB", MaxJournal>>20), "save its output to a file, and pass that"}
	case ctx.Err() != nil:
		return j, &Obstacle{"journalctl did not answer in time", "save its output to a file, and pass that"}
	case os.Geteuid() != 0 && (in.Unit != "" || !in.Running()):
		return j, &Obstacle{"the journal shows nothing to this user", UseSudo}
	case err != nil && os.Geteuid() == 0:
		return j, &Obstacle{"journalctl failed (" + strings.TrimSpace(err.Error()+" "+complaint) + ")", "pass HAProxy's log as a file"}
	}
	return j, nil
}

// oldestFirst reverses the entries, whose further lines are indented. It drops a line that was cut off.
func oldestFirst(text []byte) []byte {
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	ordered := make([]byte, 0, len(text))
	for start := len(text); start > 0; {
		if start = bytes.LastIndexByte(text[:start-1], '\n') + 1; start == 0 || text[start] != ' ' {
			ordered, text = append(ordered, text[start:]...), text[:start]
		}
	}
	return ordered
}
