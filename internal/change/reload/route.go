// Package reload makes a running HAProxy load its files again, tells whether it did, and carries
// its servers' run-time state across.
package reload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"fairway/internal/host"
	"fairway/internal/phrase"
)

type kind int

const (
	// none is for files that no HAProxy runs.
	none kind = iota
	byHand
	systemdReload
	systemdRestart
	masterSocket
	signal
)

// Route is how an instance is made to load its files.
type Route struct {
	kind kind
	in   host.Instance
}

// Choose picks the route that fits. It opens no connection to HAProxy.
func Choose(ctx context.Context, in host.Instance) Route {
	managed, canReload := askSystemd(ctx, in)
	switch {
	case managed && in.Master != nil && canReload:
		return Route{systemdReload, in}
	case in.Master != nil && in.MasterSocket != "":
		return Route{masterSocket, in}
	case in.Master != nil:
		return Route{signal, in}
	case managed:
		return Route{systemdRestart, in}
	case in.Running():
		return Route{byHand, in}
	}
	return Route{none, in}
}

// askSystemd reports whether the instance is the main process of its unit, or would be.
func askSystemd(ctx context.Context, in host.Instance) (managed, canReload bool) {
	if _, err := os.Stat("/run/systemd/system"); err != nil || in.Unit == "" {
		return false, false
	}
	out, err := systemctl(ctx, "show", "--property=MainPID,CanReload,UnitFileState,ActiveState", "--", in.Unit)
	has := func(property string) bool { return err == nil && strings.Contains("\n"+out+"\n", "\n"+property+"\n") }
	if !in.Running() {
		// A service that was stopped on purpose is not ours to start.
		return has("ActiveState=failed") || has("ActiveState=activating"), false
	}
	return has("MainPID=" + strconv.Itoa(in.PID)), has("CanReload=yes")
}

func systemctl(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "systemctl", append([]string{"--no-ask-password"}, args...)...)
	// A hang-up or Ctrl-C meant for us must not stop it midway.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	out, err := cmd.CombinedOutput()
	if first, _, _ := strings.Cut(strings.TrimSpace(string(out)), "\n"); err != nil && first != "" {
		err = errors.New(first)
	}
	return string(out), err
}

// Loads reports whether fairway can take this route itself.
func (r Route) Loads() bool { return r.kind != none && r.kind != byHand }

// Restarts reports whether the route ends the process, and with it every connection.
func (r Route) Restarts() bool { return r.kind == systemdRestart || r.kind == byHand }

// Permitted says why this user cannot take the route, or returns nil.
func (r Route) Permitted() error {
	switch r.kind {
	case systemdReload, systemdRestart:
		if os.Geteuid() != 0 {
			return &host.Obstacle{Reason: "only root may reload " + r.in.Unit, Remedy: host.UseSudo}
		}
	case masterSocket, signal:
		if syscall.Kill(r.in.PID, 0) != nil {
			return &host.Obstacle{Reason: "HAProxy belongs to another user", Remedy: host.UseSudo}
		}
	}
	return nil
}

func (r Route) String() string {
	switch r.kind {
	case systemdReload:
		return "systemctl reload " + r.in.Unit
	case systemdRestart:
		return "systemctl restart " + r.in.Unit
	case masterSocket:
		return "the master socket " + r.in.MasterSocket
	case signal:
		return fmt.Sprintf("SIGUSR2 to the master, pid %d", r.in.PID)
	}
	return ""
}

// ByHand says what the operator must do where fairway cannot load the files itself.
func (r Route) ByHand() string {
	if r.in.Container != "" {
		return "Restart its container, which drops open connections."
	}
	return "Restart it, which drops open connections, or start a new one with -sf " + phrase.ShellWord(strconv.Itoa(r.in.PID)) + " added to its command line."
}

func (r Route) trigger(ctx context.Context) error {
	var err error
	switch r.kind {
	case systemdReload:
		_, err = systemctl(ctx, "reload", "--", r.in.Unit)
	case systemdRestart:
		// A unit that failed too often refuses to start until that is forgotten.
		_, _ = systemctl(ctx, "reset-failed", "--", r.in.Unit)
		_, err = systemctl(ctx, "restart", "--", r.in.Unit)
	case masterSocket:
		err = r.tellMaster(ctx)
	case signal:
		err = syscall.Kill(r.in.PID, syscall.SIGUSR2)
	default:
		err = errors.New("there is no way to reload it")
	}
	return err
}

// tellMaster falls back on the signal if the socket cannot be reached, since they do the same.
func (r Route) tellMaster(ctx context.Context) error {
	socket, err := r.in.ReachMaster()
	if err != nil || !r.masterAnswers(ctx, socket) {
		return syscall.Kill(r.in.PID, syscall.SIGUSR2)
	}
	// Before 2.7 the master hangs up without a word, whether or not the reload works.
	if reply, _ := host.Ask(ctx, socket, "reload"); strings.HasPrefix(reply, "Success=0") {
		return ErrRefused
	} else if strings.HasPrefix(reply, "Permission denied") {
		return syscall.Kill(r.in.PID, syscall.SIGUSR2)
	}
	return nil
}

func (r Route) masterAnswers(ctx context.Context, socket host.Socket) bool {
	master, ok := masterLine(ctx, socket)
	return ok && master.PID == r.in.Master.InnerPID
}
