package host

import (
	"path"
	"slices"
	"strings"
)

// CgroupFolders are those of a process's cgroups for CPU, memory and pids, each followed by the ones
// above it, whose limits hold too. The root has no limits, and its counters are everyone's.
func (p Peer) CgroupFolders() []string {
	mounts, _ := ReadSmall(ownMounts)
	return cgroupFolders(p.cgroups(), mounts)
}

func cgroupFolders(cgroups, mountinfo string) []string {
	var folders []string
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers := strings.Split(fields[1], ",")
		i := slices.IndexFunc(controllers, func(c string) bool { return slices.Contains([]string{"", "cpu", "memory", "pids"}, c) })
		if i < 0 {
			continue
		}
		m, found := cgroupMount(mountinfo, controllers[i])
		rest, inside := below(fields[2], m.origin)
		for ; found && inside && len(rest) > 1 && !strings.HasPrefix(rest, "/.."); rest = path.Dir(rest) {
			if folder := path.Join(m.point, rest); !slices.Contains(folders, folder) {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

// cgroupMount finds the hierarchy of a version 1 controller, or for "" that of version 2.
func cgroupMount(mountinfo, controller string) (mount, bool) {
	for line := range strings.Lines(mountinfo) {
		_, after, _ := strings.Cut(line, " - ")
		kind, table := strings.Fields(after), parseMounts(line)
		if len(kind) < 3 || len(table) == 0 {
			continue
		}
		if controller == "" && kind[0] == "cgroup2" || kind[0] == "cgroup" && slices.Contains(strings.Split(kind[2], ","), controller) {
			return table[0], true
		}
	}
	return mount{}, false
}
