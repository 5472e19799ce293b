package collect

import (
	"context"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"fairway/internal/container"
	"fairway/internal/evidence"
	"fairway/internal/host"
)

const (
	// The kubelet's and the runtime's logs are long, and a loop shows in their last part.
	nodeLogAge, nodeLogTimeout, nodeLogTail = time.Hour, 2 * time.Second, 1 << 20
)

// nodeLogs notes what the kernel, the kubelet and the runtime have logged about the instance.
func (n *notebook) nodeLogs(ctx context.Context, peers host.Peers, in host.Instance, since time.Duration) {
	self, _ := peers.Get(in.PID)
	if log, err := host.KernelLog(); err == nil {
		n.add("dmesg", ownKills(log, killFilter(self, in), uptime()-since))
	} else if in.Contained() || !in.Running() {
		n.refused("the kernel's log", err)
	}
	if in.Pod == nil {
		return
	}
	names := append(in.Pod.Runs(), in.Pod.Namespace+"/"+in.Pod.Pod+"-")
	ctx, stop := context.WithTimeout(ctx, nodeLogTimeout)
	defer stop()
	var readers []func() []evidence.Item
	for _, daemon := range append(peers.Kubelets(), peers.Daemons("containerd", "crio")...) {
		readers = append(readers, func() []evidence.Item {
			name, text := logOf(ctx, daemon, min(since, nodeLogAge))
			return []evidence.Item{evidence.FromBytes(name, []byte(eventsAbout(text, names)))}
		})
	}
	n.items = append(n.items, together(readers...)...)
}

func uptime() time.Duration {
	text, _ := host.ReadSmall("/proc/uptime")
	seconds, _, _ := strings.Cut(text, " ")
	d, _ := time.ParseDuration(seconds + "s")
	return d
}

// logOf reads the end of the file that takes a daemon's output, or else its unit's journal.
func logOf(ctx context.Context, daemon host.Peer, age time.Duration) (name, text string) {
	output := daemon.Path("fd/2")
	if info, err := os.Stat(output); err == nil && info.Mode().IsRegular() {
		file, err := os.Open(output)
		if err != nil {
			return output, ""
		}
		defer file.Close()
		tail, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-nodeLogTail), nodeLogTail))
		if name, _ = os.Readlink(output); info.Size() > nodeLogTail {
			name = "tail -c " + strconv.Itoa(nodeLogTail) + " " + name
		}
		return name, string(tail)
	}
	unit, _ := daemon.Place()
	if unit == "" {
		return output, ""
	}
	journal, _ := host.Instance{Unit: unit}.Journal(ctx, time.Now().Add(-age))
	return journal.Command, string(journal.Text[max(0, len(journal.Text)-nodeLogTail):])
}

var nodeEvent = regexp.MustCompile(`restarting failed container|TaskOOM|container oom |exit_status:|exitCode=|returns container id|[Ll]iveness`)

// eventsAbout blanks every line but the starts and ends of these containers. The kubelet can print
// a whole spec, with its command and environment.
func eventsAbout(log string, names []string) string {
	return keepLines(log, func(line string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(line, name) }) &&
			nodeEvent.MatchString(line) && !strings.Contains(line, "&Container{") && !strings.Contains(line, "output=")
	})
}

var (
	kernelLine = regexp.MustCompile(`^(?:<\d+>)?(?:\[ *(\d+)\.\d+\])?`)
	victim     = regexp.MustCompile(`task_memcg=(.*?),task=.*?,pid=(\d+)`)
	killed     = regexp.MustCompile(`(?:Killed process |__vm_enough_memory: pid: |,pid=)(\d+)`)
)

// kills tells one program's kills from those of others, even of the same name.
type kills struct {
	program string
	within  func(cgroup string) bool
}

func killFilter(self host.Peer, in host.Instance) kills {
	k := kills{program: self.Name}
	if k.program == "" {
		k.program = "haproxy"
	}
	cgroups, _ := host.ReadSmall(self.Path("cgroup"))
	switch {
	case in.Pod != nil:
		// Each run has a cgroup of its own, inside that of the pod.
		runs := in.Pod.Runs()
		k.within = func(cgroup string) bool {
			return slices.Contains(runs, container.IDOf(cgroup)) || strings.Contains(cgroup, "kubepods") && strings.Contains(cgroups, ":"+path.Dir(cgroup)+"/")
		}
	case in.Running():
		k.within = func(cgroup string) bool { return strings.Contains(cgroups, ":"+cgroup+"\n") }
	default:
		k.within = func(cgroup string) bool { return in.Unit != "" && path.Base(cgroup) == in.Unit }
	}
	return k
}

// ownKills keeps the kernel's lines about one program's memory, from a time since boot on.
func ownKills(log string, k kills, from time.Duration) string {
	foreign := map[string]bool{}
	for _, m := range victim.FindAllStringSubmatch(log, -1) {
		foreign[m[2]] = !k.within(m[1])
	}
	var kept strings.Builder
	for line := range strings.Lines(log) {
		named := strings.Contains(line, "("+k.program+")") || strings.Contains(line, "task="+k.program+",") || strings.Contains(line, "comm: "+k.program+",")
		if !named {
			continue
		}
		seconds, err := strconv.Atoi(kernelLine.FindStringSubmatch(line)[1])
		if pid := killed.FindStringSubmatch(line); pid != nil && !foreign[pid[1]] && (err != nil || time.Duration(seconds+1)*time.Second > from) {
			if strings.HasPrefix(line, "<") {
				_, line, _ = strings.Cut(line, ">")
			}
			kept.WriteString(line)
		}
	}
	return kept.String()
}
