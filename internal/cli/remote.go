package cli

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"fairway/internal/remote"
	"fairway/internal/report"
)

// hostList is the --host flag.
type hostList []remote.Host

func (l *hostList) Type() string   { return "[USER@]HOST" }
func (l *hostList) String() string { return strings.Join(hostNames(*l), ",") }

func (l *hostList) Set(text string) error {
	host, err := remote.ParseHost(text)
	if err == nil && !slices.Contains(*l, host) {
		*l = append(*l, host)
	}
	return err
}

func hostNames(hosts []remote.Host) []string {
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = string(host)
	}
	return names
}

// remoteRun is one command line that is to be run on other hosts.
type remoteRun struct {
	cmd     *cobra.Command
	args    []string
	hosts   []remote.Host
	streams Streams
	client  *remote.Client
	// printing keeps the remarks of parallel runs apart.
	printing sync.Mutex
}

// withHosts gives a command, or each of its subcommands, the --host flag, and has run take over when it is used.
func withHosts(cmd *cobra.Command, streams Streams, run func(*remoteRun) error) *cobra.Command {
	if cmd.HasSubCommands() {
		for _, sub := range cmd.Commands() {
			withHosts(sub, streams, run)
		}
		return cmd
	}
	var hosts hostList
	cmd.Flags().Var(&hosts, "host", "run on this host through ssh, where paths and pids are its own (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("host", cobra.NoFileCompletions)
	local := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(hosts) == 0 {
			return local(cmd, args)
		}
		r := &remoteRun{cmd: cmd, args: args, hosts: hosts, streams: streams}
		if slices.Contains(r.paths(), "-") {
			return fmt.Errorf("with --host, paths are those of %s, and standard input does not reach it", hosts[0])
		}
		client, err := remote.NewClient(os.Getenv(remote.CommandVariable), ownBinary())
		if err != nil {
			return err
		}
		client.OneLoginAtATime = isTerminal(streams.In)
		r.client = client
		return run(r)
	}
	return cmd
}

func ownBinary() string {
	if runtime.GOOS == "linux" {
		// This stays the running program even if its file is replaced.
		return "/proc/self/exe"
	}
	path, _ := os.Executable()
	return path
}

// words is the command line for the other side: without --host and the flags named, and with extra ones.
func (r *remoteRun) words(without []string, extra ...string) []string {
	words := strings.Fields(strings.TrimPrefix(r.cmd.CommandPath(), r.cmd.Root().CommandPath()))
	return slices.Concat(words, givenFlags(r.cmd, append(without, "host")...), extra, []string{"--"}, r.args)
}

// remark prints a line of a host's standard error.
func (r *remoteRun) remark(host remote.Host, line string) {
	r.printing.Lock()
	defer r.printing.Unlock()
	if line != "" {
		line = string(host) + ": " + host.AimLine(strings.TrimPrefix(line, "fairway: "))
	}
	fmt.Fprintln(r.streams.Err, report.Printable(line))
}

func (r *remoteRun) output(host remote.Host, stdout io.Writer) remote.Output {
	return remote.Output{Stdout: stdout, Remark: func(line string) { r.remark(host, line) }}
}

// reached reports whether another fairway started this one.
func reached() bool { return os.Getenv(remote.ReachedVariable) != "" }

// unblocked keeps a change that was started from afar from ever waiting for its reader. wait delivers what is left.
func unblocked(args []string, streams Streams) (_ Streams, wait func()) {
	if !reached() || !slices.Contains(args, applyWord) {
		return streams, func() {}
	}
	var outbox remote.Outbox
	return Streams{In: streams.In, Out: outbox.Writer(streams.Out), Err: outbox.Writer(streams.Err)}, outbox.Wait
}

func canChange(cmd *cobra.Command) bool { return cmd.Flags().Lookup("apply") != nil }

func printsPatch(cmd *cobra.Command) bool { return flagValue(cmd, "format") == "patch" }

// flagValue is empty if the command has no such flag.
func flagValue(cmd *cobra.Command, name string) string {
	if flag := cmd.Flags().Lookup(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}
