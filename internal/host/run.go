package host

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	maxOutput  = 4 << 20
)

// findProgram looks in PATH, and then where daemons are kept, which a user's PATH often lacks.
func findProgram(name string) string {
	if path.IsAbs(name) {
		return name
	}
	if strings.Contains(name, "/") {
		return ""
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH") + ":" + systemPath) {
		if found, err := exec.LookPath(path.Join(dir, name)); err == nil && path.IsAbs(found) {
			return found
		}
	}
	return ""
}

// BuildInfo is the output of haproxy -vv. An error is an *Obstacle.
func (in Instance) BuildInfo(ctx context.Context) (string, error) {
	program := in.Binary
	if in.BinaryReplaced {
		// The file on disk is another build. The one that runs is still there to be asked.
		program = procPath(in.PID, "exe")
	}
	result, err := in.run(ctx, program, "/", "-vv")
	if err == nil && result.exitCode != 0 {
		first, _, _ := strings.Cut(result.output, "\n")
		return "", &Obstacle{in.Binary + " -vv failed (" + in.Load(nil).redactor().Text(first) + ")", "check that HAProxy is installed properly"}
	}
	return result.output, err
}

type result struct {
	output   string
	exitCode int
	// asRoot says that no file was closed to the program.
	asRoot bool
}

// run executes HAProxy's binary with no more privilege than the instance's owner has.
func (in Instance) run(ctx context.Context, program, dir string, args ...string) (result, error) {
	byHand := "run haproxy " + strings.Join(args, " ")
	switch {
	case in.Binary == "":
		return result{}, &Obstacle{"HAProxy's binary was not found", byHand + " where it is installed, and pass the output"}
	case !in.sharesPrograms():
		return result{}, &Obstacle{"HAProxy runs in a container, and its binary cannot be run from outside", byHand + " in the container, and pass the output"}
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Args[0], cmd.Dir, cmd.Env = in.Binary, dir, in.childEnvironment()
	// Its own session keeps the child from our terminal, and lets its children be ended with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 200 * time.Millisecond
	self := uint32(os.Geteuid())
	switch {
	case !in.Running() || in.owner.uid == self:
	case self == 0:
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: in.owner.uid, Gid: in.owner.gid, Groups: in.owner.groups}
	default:
		// We cannot become its owner, so nothing of that user's making may run as us.
		resolved, err := filepath.EvalSymlinks(program)
		if err != nil || !onlyRootCanChange(resolved) {
			return result{}, &Obstacle{"HAProxy belongs to another user, and its binary " + in.Binary + " is not root's alone", UseSudo}
		}
		if in.owner.uid != 0 && !slices.Equal(args, []string{"-vv"}) {
			return result{}, &Obstacle{"HAProxy belongs to another user, and a configuration can run code when it is checked", UseSudo}
		}
		cmd.Path, cmd.Env = resolved, []string{"PATH=" + systemPath}
	}
	output := &limitedBuffer{limit: maxOutput}
	cmd.Stdout, cmd.Stderr = output, output
	err := cmd.Run()
	switch {
	case cmd.ProcessState != nil && cmd.ProcessState.Exited():
		return result{output.String(), cmd.ProcessState.ExitCode(), self == 0 && cmd.SysProcAttr.Credential == nil}, nil
	case ctx.Err() != nil:
		return result{}, &Obstacle{"haproxy did not finish in time", byHand + " yourself, and pass the output"}
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return result{}, &Obstacle{in.Binary + " could not be run (" + err.Error() + ")", byHand + " yourself, and pass the output"}
}

// sharesPrograms reports whether the binary and its libraries are the ones at those paths for us.
func (in Instance) sharesPrograms() bool {
	if in.Root == "" {
		return true
	}
	for _, file := range []string{in.Binary, "/lib"} {
		if seen, err := in.HostPath(file); err != nil || seen != file {
			return false
		}
	}
	return true
}

// childEnvironment drops what a master passes to its next self: with that, haproxy -c would skip
// the configuration. It also drops the means of talking to systemd in the service's name.
func (in Instance) childEnvironment() []string {
	if !in.Env.Known() {
		return []string{"PATH=" + systemPath}
	}
	private := []string{"HAPROXY_MWORKER_", "HAPROXY_PROCESSES=", "HAPROXY_STARTUPLOGS_FD=", "HAPROXY_LOAD_SUCCESS=", "NOTIFY_SOCKET="}
	// A nil list would hand the child our own environment.
	return append([]string{}, slices.DeleteFunc(in.Env.list(), func(entry string) bool {
		return slices.ContainsFunc(private, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})...)
}

// onlyRootCanChange takes a path that holds no symbolic link.
func onlyRootCanChange(file string) bool {
	for ; ; file = path.Dir(file) {
		info, err := os.Lstat(file)
		if err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode().Perm()&0o022 != 0 {
			return false
		}
		if file == path.Dir(file) {
			return true
		}
	}
}

// limitedBuffer keeps the start of a program's output and drops the rest.
type limitedBuffer struct {
	kept  bytes.Buffer
	limit int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	b.kept.Write(p[:min(len(p), b.limit-b.kept.Len())])
	return len(p), nil
}

func (b *limitedBuffer) String() string { return b.kept.String() }
