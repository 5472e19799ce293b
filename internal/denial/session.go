package denial

import (
	"regexp"
	"slices"
	"strings"

	"fairway/internal/source"
)

// session is what the lines above say about this one.
type session struct {
	// from is the pod whose output follows, and asked what its command dialled.
	from   End
	asked  target
	prompt int
	call   *call
}

// call is a line that names a destination, whose error may follow.
type call struct {
	target
	mentions []string
	cite     source.Cite
}

var (
	// The kubelet's two layouts: pods/NAMESPACE_POD_UID/ and containers/POD_NAMESPACE_CONTAINER-ID.log.
	podsPath       = regexp.MustCompile(`(?:^|/)([a-z0-9-]+)_([a-z0-9.-]+)_[0-9a-f-]{8,}/`)
	containersPath = regexp.MustCompile(`(?:^|/)([a-z0-9.-]+)_([a-z0-9-]+)_[a-z0-9-]+-[0-9a-f]{12,}\.log`)
	shellPrompt    = regexp.MustCompile(`^(?:[$%❯] |[/~]\S* [#$] |\[?[\w.-]+@([\w.-]+)[: ][^#$]*[#$] )`)
)

// PodOfPath is the pod whose log the kubelet keeps at a path. It is empty for any other path.
func PodOfPath(path string) End {
	if m := podsPath.FindStringSubmatch(path); m != nil {
		return End{Namespace: m[1], Name: m[2]}
	}
	if m := containersPath.FindStringSubmatch(path); m != nil {
		return End{Namespace: m[2], Name: m[1]}
	}
	return End{}
}

// readPrompt reads a pasted command, or the heading that tail puts above a file.
func (s *session) readPrompt(text string, number int) bool {
	if path, isHeading := strings.CutPrefix(text, "==> "); isHeading {
		*s = session{from: PodOfPath(path)}
		return true
	}
	command, host := text, ""
	if strings.ContainsAny(text[:min(len(text), 128)], "$#%❯") {
		if m := shellPrompt.FindStringSubmatch(text); m != nil {
			command, host = text[len(m[0]):], m[1]
		}
	}
	if command == text && !strings.HasPrefix(strings.TrimPrefix(text, "# "), "kubectl ") {
		return false
	}
	args := words(command)
	from, rest := kubectlPod(args)
	switch {
	case from.Name != "" || slices.Contains(args, "kubectl"):
	case strings.Contains(command, "/var/log/"):
		from = PodOfPath(command)
	case host == s.from.Name || text[0] == '/' || text[0] == '~':
		// The shell of an earlier kubectl exec.
		from = s.from
	default:
		from.Name = host
	}
	*s = session{from: from, asked: commandTarget(rest), prompt: number}
	return true
}

// kubectlPod finds the pod of kubectl logs or exec, and the words that follow it.
func kubectlPod(args []string) (pod End, rest []string) {
	verb := slices.IndexFunc(args, func(arg string) bool { return arg == "logs" || arg == "exec" || arg == "attach" })
	if verb < 1 || !slices.ContainsFunc(args[:verb], func(arg string) bool { return arg == "kubectl" || arg == "k" || arg == "oc" }) {
		return End{}, args
	}
	takesValue := []string{"-c", "--container", "--context", "--kubeconfig", "--since", "--since-time", "--tail", "-n", "--namespace"}
	for i := 1; i < len(args); i++ {
		switch arg, previous := args[i], args[i-1]; {
		case arg == "--":
			return pod, args[i+1:]
		case previous == "-n" || previous == "--namespace":
			pod.Namespace = arg
		case (previous == "-l" || previous == "--selector") && i+1 < len(args) && pod.Name == "":
			pod.Name, pod.Labels = args[i+1], map[string]string{arg: args[i+1]}
		case i > verb && pod.Name == "" && arg[0] != '-' && !slices.Contains(takesValue, previous):
			pod.Name = arg[strings.IndexByte(arg, '/')+1:]
		}
	}
	return pod, nil
}

// commandTarget reads the arguments of curl, wget, nc and the like.
func commandTarget(args []string) target {
	tools := []string{"curl", "wget", "nc", "ncat", "telnet", "nslookup", "dig", "psql", "redis-cli", "mysql", "grpcurl"}
	start := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(tools, arg) })
	if start < 0 {
		return target{}
	}
	tool := args[start]
	args = args[start+1:]
	t := findTarget(args)
	if len(t.sure) > 0 {
		return t
	}
	t = target{}
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "/")
		if host, port := hostPort(name); host != "" {
			t.add(host, port)
		} else if t.named() && t.port == 0 && (args[i-1][0] != '-' || strings.EqualFold(args[i-1], "-p")) {
			t.port = portOf(arg)
		}
	}
	if t.port == 0 && (tool == "curl" || tool == "wget") {
		t.port = 80
	}
	return t
}

// cutSource takes off a prefix that names the pod, as kubectl logs --prefix and grep write it.
func (s *session) cutSource(text string) (End, string) {
	first, rest, _ := strings.Cut(text, " ")
	if inner, prefixed := strings.CutPrefix(first, "[pod/"); prefixed {
		name, _, _ := strings.Cut(inner, "/")
		return End{Namespace: s.from.Namespace, Name: name}, rest
	}
	if path, _, isFile := strings.Cut(first, ".log:"); isFile {
		if pod := PodOfPath(path + ".log"); pod.Name != "" {
			return pod, rest
		}
	}
	return s.from, text
}
