package host

import (
	"os"
	"path"
	"slices"
	"strings"
)

// mount is a line of mountinfo: the folder or file origin of a device appears at point.
type mount struct {
	id, device, origin, point string
	// detached says that the origin has since been deleted or renamed over.
	detached bool
}

type mountTable []mount

const ownMounts = "/proc/self/mountinfo"

func readMounts(file string) mountTable {
	text, _ := os.ReadFile(file)
	return parseMounts(string(text))
}

func parseMounts(text string) mountTable {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var table mountTable
	for line := range strings.Lines(text) {
		if f := strings.Fields(line); len(f) >= 5 {
			origin, detached := strings.CutSuffix(unescape.Replace(f[3]), "//deleted")
			table = append(table, mount{f[0], f[2], origin, unescape.Replace(f[4]), detached})
		}
	}
	return table
}

// mountsDiffer tells another mount namespace without privileges: no mount id occurs in two of them.
func mountsDiffer(pid int) bool {
	theirs := firstMount(pid)
	return theirs != "" && !slices.ContainsFunc(readMounts(ownMounts), func(m mount) bool { return m.id == theirs })
}

// firstMount is the id of the first mount that a process sees, or "".
func firstMount(pid int) string {
	if table := readMounts(procPath(pid, "mountinfo")); len(table) > 0 {
		return table[0].id
	}
	return ""
}

// below returns the rest of a path that lies in dir, or is dir.
func below(file, dir string) (string, bool) {
	rest, found := strings.CutPrefix(file, strings.TrimSuffix(dir, "/"))
	return rest, found && (rest == "" || rest[0] == '/')
}

// holding returns the mount through which a path is seen.
func (t mountTable) holding(file string) (best mount, found bool) {
	for _, m := range t {
		if _, ok := below(file, m.point); ok && len(m.point) >= len(best.point) {
			best, found = m, true
		}
	}
	return best, found
}

// translate returns the path in table t of what another namespace sees at file through mount m.
func (t mountTable) translate(m mount, file string) (string, bool) {
	rest, _ := below(file, m.point)
	onDevice := path.Join(m.origin, rest)
	for _, own := range t {
		if rest, ok := below(onDevice, own.origin); ok && own.device == m.device {
			candidate := path.Join(own.point, rest)
			if top, _ := t.holding(candidate); top == own {
				return candidate, true
			}
		}
	}
	return "", false
}
