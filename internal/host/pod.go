package host

import (
	"cmp"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"fairway/internal/container"
	"fairway/internal/kube"
	"fairway/internal/source"
)

// StaticPod is a container of HAProxy that the kubelet runs from a file.
type StaticPod struct {
	container.Manifest
	// Restarted says that the kubelet starts it again however it ends.
	Restarted bool
}

func (p StaticPod) String() string { return "pod " + p.Namespace + "/" + p.Pod }

func (p StaticPod) same(other *StaticPod) bool {
	return other != nil && p.String() == other.String() && p.Name == other.Name
}

// Kubelets are the processes that are a kubelet or have one built in.
func (all Peers) Kubelets() Peers {
	return all.Daemons("kubelet", "kubelite", "hyperkube", "k3s", "k3s-server", "k3s-agent")
}

// ManifestFolders are where the kubelet was told to look, or else the usual places that exist.
func ManifestFolders(peers Peers) []string {
	for _, kubelet := range peers.Kubelets() {
		folder := kubelet.Flag("--pod-manifest-path")
		if text, err := ReadSmall(kubelet.Flag("--config")); err == nil && folder == "" {
			if documents, _ := kube.Documents(source.NewFile("", text)); len(documents) > 0 {
				folder = documents[0].Get("staticPodPath").Text()
			}
		}
		if path.IsAbs(folder) && kubelet.SeesOurFiles() {
			return []string{folder}
		}
	}
	usual := []string{"/etc/kubernetes/manifests", "/etc/kubelet.d", "/var/lib/rancher/k3s/agent/pod-manifests", "/var/lib/rancher/rke2/agent/pod-manifests"}
	return slices.DeleteFunc(usual, func(folder string) bool { return !exists(folder) })
}

// ReadSmall reads a file that cannot block, up to the size that a container's evidence may have.
func ReadSmall(name string) (string, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", cmp.Or[error](err, syscall.EINVAL)
	}
	text, err := io.ReadAll(io.LimitReader(file, container.MaxSize))
	return string(text), err
}

// StaticPods lists HAProxy's containers in every file that the kubelet reads, with backups after
// their originals. The error is that of a folder or file that could not be read.
func StaticPods(peers Peers) (pods []StaticPod, err error) {
	for _, folder := range ManifestFolders(peers) {
		entries, listErr := os.ReadDir(folder)
		if os.IsPermission(listErr) {
			err = listErr
		}
		for _, entry := range entries {
			name := path.Join(folder, entry.Name())
			text, readErr := ReadSmall(name)
			if os.IsPermission(readErr) {
				err = readErr
			}
			if lower := strings.ToLower(text); strings.Contains(lower, "haproxy") || strings.Contains(lower, "fairway") {
				pods = append(pods, podsIn(source.NewFile(name, text))...)
			}
		}
	}
	slices.SortStableFunc(pods, func(a, b StaticPod) int { return cmp.Compare(len(a.File), len(b.File)) })
	return pods, err
}

func podsIn(file *source.File) []StaticPod {
	piece, _ := container.Read(file)
	documents, _ := kube.Documents(file)
	var pods []StaticPod
	for _, m := range container.Join([]container.Piece{piece}).Manifests {
		if m.KubeletReads() && len(documents) > 0 {
			policy := documents[0].Get("spec", "restartPolicy").Text()
			pods = append(pods, StaticPod{m, policy == "" || policy == "Always"})
		}
	}
	return pods
}

const containerLogFolder = "/var/log/containers/"

// Runs are the ids of the containers that the kubelet has made for it and not yet removed, oldest
// first. The names of their logs tell, so no runtime has to be asked.
func (p StaticPod) Runs() []string {
	const idLength = 64
	entries, _ := os.ReadDir(containerLogFolder)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		name := strings.TrimSuffix(e.Name(), ".log")
		return len(name) <= idLength || !strings.HasPrefix(name, p.Pod+"-") || !strings.HasSuffix(name[:len(name)-idLength], "_"+p.Namespace+"_"+p.Name+"-")
	})
	made := func(e os.DirEntry) int64 {
		if info, err := e.Info(); err == nil {
			return info.ModTime().UnixNano()
		}
		return 0
	}
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(made(a), made(b)) })
	ids := make([]string, len(entries))
	for i, e := range entries {
		name := strings.TrimSuffix(e.Name(), ".log")
		ids[i] = name[len(name)-idLength:]
	}
	return ids
}

// runs reports whether a running instance is this container.
func (p StaticPod) runs(in Instance) bool {
	if logs, _ := filepath.Glob(containerLogFolder + "*-" + in.Container + ".log"); len(logs) > 0 {
		return slices.Contains(p.Runs(), in.Container)
	}
	if _, serves := container.ServeIn(p.Args.Value); serves != (in.Serve != nil) {
		return false
	}
	return slices.ContainsFunc(in.ConfigFiles(), func(f File) bool { return sameFile(f.HostPath, p.HostPath(f.Path).Value) })
}

// findPod sets Pod for a container of the kubelet's.
func (in *Instance) findPod(cgroups string) {
	if !in.Contained() || !strings.Contains(cgroups, "kubepods") {
		return
	}
	pods, _ := StaticPods(ListPeers())
	// The name of a pod "haproxy-b" also starts as that of "haproxy" on a node "b" would.
	slices.SortStableFunc(pods, func(a, b StaticPod) int { return cmp.Compare(len(b.Pod), len(a.Pod)) })
	if i := slices.IndexFunc(pods, func(p StaticPod) bool { return p.runs(*in) }); i >= 0 {
		in.Pod = &pods[i]
	}
}

// Contained reports whether it runs in a container other than ours, or would.
func (in Instance) Contained() bool { return in.Pod != nil || in.Container != "" && in.Root != "" }

// Dormant describes the static pods that have no process just now, as between two restarts. It
// leaves out those whose configuration is not a file of this host.
func Dormant(running []Instance) []Instance {
	peers := ListPeers()
	if len(running) > 0 && len(peers.Kubelets()) == 0 {
		// A manifest that nothing reads is no fault of the HAProxy that does run.
		return nil
	}
	pods, _ := StaticPods(peers)
	var dormant []Instance
	for _, pod := range pods {
		in := pod.dormant()
		known := slices.ContainsFunc(slices.Concat(running, dormant), func(other Instance) bool {
			return pod.same(other.Pod) || other.Running() && other.Contained() && other.Pod == nil && pod.runs(other)
		})
		if !known && pod.HostPath(in.ConfigPaths[0]).Known() {
			dormant = append(dormant, in)
		}
	}
	return dormant
}

func (p StaticPod) dormant() Instance {
	in := Instance{ID: p.String(), Pod: &p, ConfigPaths: container.ConfigPaths(p.Args.Value), Cwd: "/", SharesNetwork: p.HostNetwork.Value}
	if line, serves := container.ServeIn(p.Args.Value); serves {
		command := serveCommand(line)
		in.Serve, in.checkFlags = command.serve, command.checkFlags
	}
	if runs := p.Runs(); len(runs) > 0 {
		in.Container = runs[len(runs)-1]
	}
	return in
}

// file goes by the manifest, for want of a process to look through.
func (p StaticPod) file(name string) File {
	f := File{Path: name, HostPath: p.HostPath(name).Value}
	if f.HostPath == "" {
		f.HostPath, f.Err = name, &Obstacle{"it lies in the container, which is not running", "copy it out of the image, and pass that file"}
	}
	f.Mounted = slices.ContainsFunc(p.Mounts, func(m container.Mount) bool { return m.Path == path.Clean(name) })
	return f
}

// Alive reports whether the process that was found still runs.
func (in Instance) Alive() bool {
	proc, err := procfs.NewProc(in.PID)
	if err != nil {
		return false
	}
	// One that was killed for its size takes seconds to go, and has no memory meanwhile.
	stat, err := proc.Stat()
	return err == nil && stat.Starttime == in.ticks && stat.VSize > 0
}

// Successor is what runs in a contained instance's place now: itself, or the same container after a
// restart. If nothing does, the result is not Running.
func (in Instance) Successor() Instance {
	all, _ := Find(0)
	for _, other := range slices.Backward(all) {
		if in.Pod != nil && in.Pod.same(other.Pod) || in.Pod == nil && other.Contained() && other.Container == in.Container {
			return other
		}
	}
	if in.Pod != nil {
		return in.Pod.dormant()
	}
	return Instance{ID: in.ID, Container: in.Container, Root: in.Root}
}
