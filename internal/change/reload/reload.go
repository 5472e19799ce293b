package reload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"fairway/internal/haproxy/stat"
	"fairway/internal/host"
	"fairway/internal/source"
)

const (
	// Timeout allows for a configuration that takes long to load, as with many names to resolve.
	Timeout = 30 * time.Second
	poll    = 10 * time.Millisecond
)

// ErrRefused says that HAProxy tried the files and kept its old worker.
var ErrRefused = errors.New("HAProxy refused to load the configuration, and its log says why")

// Run takes the route and waits for a new worker. That is the only sign of success: after a failed
// reload the signal is still delivered, the master keeps its pid, and the port still answers.
func (r Route) Run(ctx context.Context) (host.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var err error
	if r.in.Master != nil {
		if r.in, err = Settled(ctx, r.in.PID); err != nil {
			return r.in, err
		}
	}
	failedBefore := failedReloads(ctx, r.in)
	if err := r.trigger(ctx); err != nil {
		return r.in, err
	}
	for {
		now, found := r.current()
		switch {
		case found && slices.ContainsFunc(now.Workers, func(w host.Process) bool { return !r.in.Has(w.PID) }):
			if now.Master == nil {
				return now, nil
			}
			return Settled(ctx, now.PID)
		case found && !r.Restarts() && failedReloads(ctx, now) > failedBefore:
			return now, ErrRefused
		case !r.Restarts() && errors.Is(syscall.Kill(r.in.PID, 0), syscall.ESRCH):
			return r.in, errors.New("HAProxy exited during the reload")
		}
		if !pause(ctx, poll) {
			return r.in, fmt.Errorf("no new worker started within %s", Timeout)
		}
	}
}

func (r Route) current() (host.Instance, bool) {
	pid := r.in.PID
	if r.Restarts() {
		pid = 0
	}
	instances, _ := host.Find(pid)
	i := slices.IndexFunc(instances, func(in host.Instance) bool { return pid != 0 || in.Unit == r.in.Unit })
	if i < 0 {
		return host.Instance{}, false
	}
	return instances[i], true
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Settled waits until a master is not in the middle of a reload, in which it would lose a signal.
func Settled(ctx context.Context, pid int) (host.Instance, error) {
	for {
		if listensForReload(pid) {
			if instances, err := host.Find(pid); err == nil && len(instances[0].Workers) > 0 && listensForReload(pid) {
				return instances[0], nil
			}
		}
		if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			return host.Instance{}, fmt.Errorf("HAProxy (pid %d) has exited", pid)
		}
		if !pause(ctx, poll) {
			return host.Instance{}, fmt.Errorf("HAProxy's master (pid %d) stays busy or stopped", pid)
		}
	}
}

// listensForReload reports whether the process sleeps with a handler for SIGUSR2 that is not blocked.
func listensForReload(pid int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	var sleeping, caught, blocked bool
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		mask, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
		switch set := mask&(1<<(syscall.SIGUSR2-1)) != 0; name {
		case "State":
			sleeping = strings.HasPrefix(strings.TrimSpace(value), "S")
		case "SigCgt":
			caught = set
		case "SigBlk":
			blocked = set
		}
	}
	return sleeping && caught && !blocked
}

// failedReloads is the master's count of failures in a row. Without a socket it is read from the
// environment in which a master passes it to its next self. Before 2.5 it is always 0.
func failedReloads(ctx context.Context, in host.Instance) int {
	if socket, err := in.ReachMaster(); err == nil {
		if master, ok := masterLine(ctx, socket); ok {
			return master.FailedReloads
		}
	}
	processes, _ := in.Env.Lookup("HAPROXY_PROCESSES")
	for process := range strings.SplitSeq(processes, "|") {
		if _, count, found := strings.Cut(process, ";failedreloads="); found && strings.HasPrefix(process, "type=m;") {
			count, _, _ = strings.Cut(count, ";")
			n, _ := strconv.Atoi(count)
			return n
		}
	}
	return 0
}

func masterLine(ctx context.Context, socket host.Socket) (stat.Proc, bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	reply, _ := host.Ask(ctx, socket, "show proc")
	snapshot, _ := stat.Read(source.NewFile("show proc", reply))
	if i := slices.IndexFunc(snapshot.Procs, func(p stat.Proc) bool { return p.Role == stat.Master }); i >= 0 {
		return snapshot.Procs[i], true
	}
	return stat.Proc{}, false
}
