package host

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
)

// File is a file that HAProxy uses.
type File struct {
	// Path is where HAProxy sees it, and HostPath where it is opened on this host.
	Path, HostPath string
	// Mounted says that it is bind-mounted alone, so HAProxy would not see a file renamed over it.
	Mounted bool
	// Stale is set once that has happened: it is where to open the earlier file, which HAProxy still sees.
	Stale string
	// Err says why it cannot be found.
	Err error

	// edited stands in for the content.
	edited *string
}

// HostPath is where an operator on this host opens what HAProxy sees at file. That is the host's
// own path wherever there is one, as for a sandboxed service or a volume, and else lies under Root.
func (in Instance) HostPath(file string) (string, error) {
	f := in.file(file)
	return f.HostPath, f.Err
}

func (in Instance) file(file string) File {
	if !path.IsAbs(file) {
		if in.Cwd == "" {
			return File{Path: file, HostPath: file, Err: &Obstacle{
				"the path is relative, and the folder in which HAProxy was started cannot be seen", in.relativeRemedy()}}
		}
		file = strings.TrimSuffix(in.Cwd, "/") + "/" + strings.TrimPrefix(file, "./")
	}
	if in.Pod != nil && !in.Alive() {
		return in.Pod.file(file)
	}
	f := File{Path: file, HostPath: file}
	resolved, err := resolveUnder(in.Root, file)
	table := ownMounts
	if in.Root != "" {
		table, f.HostPath = procPath(in.PID, "mountinfo"), in.Root+resolved
	}
	m, mounted := readMounts(table).holding(resolved)
	f.Mounted = mounted && m.point == resolved
	if in.Root == "" {
		return f
	}
	origin, visible := readMounts(ownMounts).translate(m, resolved)
	switch visible = visible && mounted; {
	case sameFile(f.HostPath, file):
		f.HostPath = file
	case visible && m.detached:
		f.HostPath, f.Stale = origin, f.HostPath
	case visible && (err != nil || sameFile(f.HostPath, origin)):
		f.HostPath = origin
	}
	return f
}

func (in Instance) relativeRemedy() string {
	if os.Geteuid() != 0 && !in.Env.Known() {
		return UseSudo
	}
	return "pass the file by its full path"
}

// resolveUnder follows symbolic links as a process with this root would: the kernel would resolve
// an absolute link against our own. On an error the rest of the path is returned as it stands.
func resolveUnder(root, file string) (string, error) {
	const maxLinks = 40
	resolved, rest := "/", file
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, part)
		if next == resolved || part == ".." {
			resolved = next
			continue
		}
		target, err := os.Readlink(root + next)
		switch links++; {
		case errors.Is(err, syscall.EINVAL):
			resolved = next
			links--
		case err != nil:
			return path.Join(next, rest), err
		case links > maxLinks:
			return path.Join(next, rest), syscall.ELOOP
		case path.IsAbs(target):
			resolved, rest = "/", target+"/"+rest
		default:
			rest = target + "/" + rest
		}
	}
	return resolved, nil
}

// ConfigFiles lists the files that HAProxy would load now, in order. A path that cannot be
// examined stays in the list, with its Err.
func (in Instance) ConfigFiles() []File {
	var files []File
	for _, given := range in.ConfigPaths {
		f, mode := in.examine(given)
		if !mode.IsDir() {
			files = append(files, f)
			continue
		}
		entries, err := os.ReadDir(f.HostPath)
		if f.Err = err; err != nil {
			files = append(files, f)
		}
		for _, entry := range entries {
			if !LoadedFromFolder(entry.Name()) {
				continue
			}
			if inner, mode := in.examine(strings.TrimSuffix(f.Path, "/") + "/" + entry.Name()); mode.IsRegular() {
				files = append(files, inner)
			}
		}
	}
	return files
}

// examine returns mode 0 with an error.
func (in Instance) examine(file string) (File, fs.FileMode) {
	f := in.file(file)
	if strings.HasPrefix(f.Path, "/dev/fd/") || strings.HasPrefix(f.Path, "/proc/self/") || f.Path == "/dev/stdin" {
		f.HostPath, f.Err = f.Path, errNotAFile()
	}
	if f.Err != nil {
		return f, 0
	}
	info, err := os.Stat(f.HostPath)
	if f.Err = err; err != nil {
		return f, 0
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		f.Err = errNotAFile()
	}
	return f, info.Mode()
}

func errNotAFile() error {
	return &Obstacle{"HAProxy read it from a pipe or a device, which cannot be read again", "pass the configuration as a file"}
}

// LoadedFromFolder reports whether HAProxy loads a file of this name from a -f folder. It looks
// only at the first ".cfg", and so skips a.cfg.cfg.
func LoadedFromFolder(name string) bool {
	_, after, found := strings.Cut(name, ".cfg")
	return found && after == "" && name[0] != '.'
}

// Outputs lists the files that take the stdout and stderr of the master and the workers, each once.
// One that has been deleted is named by its descriptor under /proc.
func (in Instance) Outputs() []string {
	var outputs []string
	seen := map[string]bool{}
	for _, p := range in.Processes() {
		for _, fd := range []int{1, 2} {
			name := "fd/" + strconv.Itoa(fd)
			descriptor, target := procPath(p.PID, name), link(p.PID, name)
			if info, err := os.Stat(descriptor); err != nil || !info.Mode().IsRegular() || seen[target] {
				continue
			}
			seen[target] = true
			if !sameFile(target, descriptor) {
				target, _ = in.HostPath(target)
			}
			if !sameFile(target, descriptor) {
				target = descriptor
			}
			outputs = append(outputs, target)
		}
	}
	return outputs
}
