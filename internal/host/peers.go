package host

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// Peer is any process of this host, such as a shim, a runtime or the kubelet.
type Peer struct {
	PID, Parent int
	// Name is cut off after 15 bytes.
	Name string
}

// Peers is a listing of the host's processes.
type Peers []Peer

// ListPeers leaves out the processes that have ended.
func ListPeers() Peers {
	procs, _ := procfs.AllProcs()
	var all Peers
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil && stat.State != "Z" {
			all = append(all, Peer{proc.PID, stat.PPID, stat.Comm})
		}
	}
	return all
}

// Get reports whether the process is listed.
func (all Peers) Get(pid int) (Peer, bool) {
	if i := slices.IndexFunc(all, func(p Peer) bool { return p.PID == pid }); i >= 0 {
		return all[i], true
	}
	return Peer{}, false
}

// Below lists a process's descendants, nearest first, up to a limit.
func (all Peers) Below(pid, limit int) Peers {
	found := Peers{{PID: pid}}
	for i := 0; i < len(found); i++ {
		for _, p := range all {
			if p.Parent == found[i].PID && p.PID != os.Getpid() && len(found) <= limit {
				found = append(found, p)
			}
		}
	}
	return found[1:]
}

// Daemons are root's processes of these names. Anyone else could call a program "kubelet".
func (all Peers) Daemons(names ...string) Peers {
	return slices.DeleteFunc(slices.Clone(all), func(p Peer) bool { return !slices.Contains(names, p.Name) || !p.isRoots() })
}

// Shim returns the process that holds a container for its runtime, and the container's first process.
func (all Peers) Shim(pid int) (shim, first Peer, found bool) {
	first, _ = all.Get(pid)
	for range all {
		if shim, found = all.Get(first.Parent); !found {
			break
		}
		if slices.Contains([]string{shimName, "docker-containe", "conmon", "runc", "crun"}, shim.Name) {
			// One further up may hold the container that we run in ourselves.
			return shim, first, mountsDiffer(first.PID)
		}
		first = shim
	}
	return Peer{}, Peer{}, false
}

const shimName = "containerd-shim"

// ShimOf finds containerd's shim of a sandbox, which outlives the pod's containers.
func (all Peers) ShimOf(sandbox string) (Peer, bool) {
	for _, p := range all.Daemons(shimName) {
		if sandbox != "" && p.Flag("-id") == sandbox {
			return p, true
		}
	}
	return Peer{}, false
}

func (p Peer) isRoots() bool {
	var read process
	status, err := os.ReadFile(procPath(p.PID, "status"))
	return err == nil && read.readStatus(string(status)) && read.owner.uid == 0
}

// SeesOurFiles reports whether the paths in its command line mean the same to us.
func (p Peer) SeesOurFiles() bool {
	return !mountsDiffer(p.PID) || sameFile(procPath(p.PID, "root"), "/")
}

// Flag is the value of the first of these flags that the process was given, or "".
func (p Peer) Flag(names ...string) string {
	text, _ := os.ReadFile(procPath(p.PID, "cmdline"))
	args := strings.Split(string(text), "\x00")
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			return value
		case i+1 < len(args):
			return args[i+1]
		}
	}
	return ""
}

// Place is the systemd service and the container that the process runs in. Either may be "".
func (p Peer) Place() (unit, container string) { return parseCgroups(p.cgroups()) }

func (p Peer) cgroups() string {
	text, _ := os.ReadFile(procPath(p.PID, "cgroup"))
	return string(text)
}

// Path is that of one of its files under /proc.
func (p Peer) Path(name string) string { return procPath(p.PID, name) }

func (p Peer) String() string { return p.Name + " (pid " + strconv.Itoa(p.PID) + ")" }

// Inside is where to open what the process sees at a path.
func (p Peer) Inside(file string) string {
	resolved, _ := resolveUnder(p.Path("root"), file)
	return p.Path("root") + resolved
}

// Serves reports whether this containerd is the one that a shim reports to.
func (p Peer) Serves(shim Peer) bool {
	// The kernel lists the sockets of a network namespace, and the process's descriptors tell its own.
	table, _ := ReadSmall(p.Path("net/unix"))
	address := shim.Flag("-address")
	for line := range strings.Lines(table) {
		if f := strings.Fields(line); len(f) == 8 && f[7] == address && p.holds("socket:["+f[6]+"]") {
			return true
		}
	}
	return false
}

func (p Peer) holds(target string) bool {
	descriptors, _ := os.ReadDir(p.Path("fd"))
	return slices.ContainsFunc(descriptors, func(fd os.DirEntry) bool { return link(p.PID, "fd/"+fd.Name()) == target })
}
