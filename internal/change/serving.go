package change

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"fairway/internal/haproxy/config"
	"fairway/internal/host"
	"fairway/internal/model"
	"fairway/internal/observe"
)

// proveServing shows that every address is listened on, and that each frontend answers no worse
// than it did. With no state before, it only reports how they answer.
func proveServing(ctx context.Context, before, now *Target) ([]string, error) {
	var proof []string
	if state := now.Site.Host; state != nil && slices.ContainsFunc(state.Listeners, func(l observe.Listener) bool { return l.PID != 0 }) {
		count := 0
		for _, f := range now.Site.Frontends {
			for _, bind := range f.Binds {
				if a := bind.Address; a.Unknown || a.Port == 0 || bind.Line.Undecided {
					continue
				}
				if count++; !listening(state, bind.Address) {
					return nil, errors.New("HAProxy does not listen on " + bind.Address.Text)
				}
			}
		}
		proof = append(proof, fmt.Sprintf("It listens on every address that the files bind (%d).", count))
	}
	answers, err := proveAnswers(ctx, before, now)
	return append(proof, answers...), err
}

func proveAnswers(ctx context.Context, before, now *Target) ([]string, error) {
	var proof []string
	for _, is := range now.answers(ctx) {
		text := fmt.Sprintf("%d of %d %s through frontend %s", is.good, is.tried, is.what, is.frontend)
		var was tally
		if before != nil {
			all := before.answers(ctx)
			if i := slices.IndexFunc(all, func(t tally) bool { return t.frontend == is.frontend }); i >= 0 {
				was = all[i]
			}
		}
		if was.good > 0 && (is.good == 0 || was.good == was.tried && is.good < is.tried) {
			return proof, fmt.Errorf("only %s succeeded, against %d of %d before (%s)", text, was.good, was.tried, is.failure)
		}
		proof = append(proof, text+" succeeded.")
	}
	return proof, nil
}

// tally is how one frontend answered.
type tally struct {
	frontend, what, failure string
	tried, good             int
}

// answers counts the probes of the API frontends, and tries each of the others once. The result is
// kept, so that a target goes on describing the moment at which it was first asked.
func (t *Target) answers(ctx context.Context) []tally {
	if t.tallies != nil || !t.Instance.Running() {
		return t.tallies
	}
	tallies := make([]tally, len(t.Site.Frontends))
	var group sync.WaitGroup
	for i, f := range t.Site.Frontends {
		if len(f.Probes) > 0 {
			tallies[i] = countProbes(f)
		} else if f.Mode.Value == "tcp" || f.Default != nil && len(f.Default.Servers) > 0 {
			group.Go(func() { tallies[i] = tryFrontend(ctx, t.Instance, f) })
		}
	}
	group.Wait()
	t.tallies = slices.DeleteFunc(tallies, func(t tally) bool { return t.tried == 0 })
	return t.tallies
}

func countProbes(f *model.Frontend) tally {
	t := tally{frontend: f.Name, what: "requests"}
	for _, probe := range f.Probes {
		attempts := probe.Requests
		if probe.Identity != nil {
			attempts = append(slices.Clip(attempts), *probe.Identity)
		}
		for i, a := range attempts {
			// Without credentials, 401 and 403 are answers too.
			refusal := (a.Code == 401 || a.Code == 403) && i < len(probe.Requests)
			if t.tried++; a.Outcome == observe.OK && (a.Code < 400 || refusal) {
				t.good++
			} else {
				t.failure = model.Describe(a)
			}
		}
	}
	return t
}

// holdFor is long enough for HAProxy to close a connection for which it has no server.
const holdFor = 200 * time.Millisecond

// tryFrontend cannot know the protocol of a TCP frontend, so it asks only that the connection is kept.
func tryFrontend(ctx context.Context, in host.Instance, f *model.Frontend) tally {
	i := slices.IndexFunc(f.Binds, func(b config.Bind) bool { return !b.AcceptProxy.Value && !b.SSL.Value })
	if i < 0 {
		return tally{}
	}
	socket, err := in.Reach(f.Binds[i].Address)
	if err != nil {
		return tally{}
	}
	ctx, cancel := context.WithTimeout(ctx, quickLook)
	defer cancel()
	t := tally{frontend: f.Name, what: "connections", tried: 1}
	conn, err := socket.Dial(ctx)
	if err != nil {
		t.failure = err.Error()
		return t
	}
	defer conn.Close()
	if f.Mode.Value == "http" {
		_, _ = io.WriteString(conn, "OPTIONS / HTTP/1.0\r\n\r\n")
		status, _ := bufio.NewReader(io.LimitReader(conn, 256)).ReadString('\n')
		words := strings.Fields(status)
		if t.what, t.failure = "requests", "no answer, or one that says there is no server"; len(words) > 1 && !slices.Contains([]string{"502", "503", "504"}, words[1]) {
			t.good++
		}
		return t
	}
	_ = conn.SetReadDeadline(time.Now().Add(holdFor))
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.good++
	}
	t.failure = "closed at once"
	return t
}
