package logs

import (
	"path"
	"slices"
	"strings"
)

// cutPrompt returns the command on a line. A prompt is doubtful if the line could as well be
// a comment or part of a script.
func cutPrompt(text string) (line string, doubtful, ok bool) {
	for _, prompt := range []string{"$", "%", "❯", "➜", "λ"} {
		if rest, found := strings.CutPrefix(text+" ", prompt+" "); found {
			return strings.TrimSpace(rest), false, true
		}
	}
	if end := strings.IndexAny(text[:min(len(text), 128)], "$#%>"); end > 0 && (end+1 == len(text) || text[end+1] == ' ') {
		head := text[:end]
		named := strings.Contains(head, "@") && strings.Count(head, " ") <= 3 && !strings.ContainsAny(head, "\"'=<,")
		if named || head == "/ " || head == "~ " || startsWithAny(head, "bash-", "sh-", "PS ") {
			return strings.TrimSpace(text[end+1:]), false, true
		}
	}
	if startsWithAny(text, "# ", "+ ") {
		text = text[2:]
	}
	return text, true, startsWithAny(text, "kubectl ", "curl -", "curl http", "time kubectl ", "time curl ", "sudo kubectl ", "openssl s_client", "haproxy -")
}

// command is a command in a pasted session, and what its output has shown so far.
type command struct {
	line, tool string
	args       []string
	doubtful   bool
	// address and path are those that it asked for, as far as known.
	address, path string
	// result is the first line of output that shows success, and failed marks any error.
	result *Event
	failed bool
	// last is the latest event, to which a note of the time taken belongs.
	last *entry
}

func parseCommand(line string, doubtful bool) *command {
	c := &command{line: line, doubtful: doubtful}
	words := strings.Fields(line)
	for i, w := range words {
		words[i] = strings.Trim(w, `"';()`)
	}
	start := slices.IndexFunc(words, func(w string) bool {
		switch path.Base(w) {
		case "kubectl", "oc", "k", "kubeadm", "helm", "curl", "openssl", "haproxy", "systemctl", "journalctl",
			"docker", "podman", "crictl", "cat", "grep", "tail", "ls", "echo", "man", "which", "ps", "apt", "dnf", "yum":
			return true
		}
		return false
	})
	if start < 0 {
		return c
	}
	c.tool, c.args = path.Base(words[start]), words[start+1:]
	if end := slices.IndexFunc(c.args, func(w string) bool { return w == "|" || w == "&&" || w == "||" || w == "--" }); end >= 0 {
		c.args = c.args[:end]
	}
	switch c.tool {
	case "kubectl", "oc", "k":
		c.tool = "kubectl"
		if server := c.option("--server", "-s"); server != "" {
			if !strings.Contains(server, "://") {
				server = "https://" + server
			}
			c.address, _ = splitURL(server)
		}
		c.path = upTo(c.option("--raw"), "?")
	case "curl":
		for _, arg := range c.args {
			if _, port := splitPort(upTo(arg, "/")); strings.Contains(arg, "://") || port > 0 && strings.Contains(arg, "/") {
				c.address, c.path = splitURL(strings.TrimPrefix(arg, "--url="))
			}
		}
	case "openssl":
		c.address = c.option("-connect")
	}
	return c
}

// option is the value of "--name value" or "--name=value".
func (c *command) option(names ...string) string {
	for i, arg := range c.args {
		name, value, joined := strings.Cut(arg, "=")
		if !slices.Contains(names, name) {
			continue
		}
		if !joined && i+1 < len(c.args) {
			value = c.args[i+1]
		}
		return strings.Trim(value, `"'`)
	}
	return ""
}

func (c *command) has(args ...string) bool {
	return slices.ContainsFunc(c.args, func(arg string) bool { return slices.Contains(args, arg) })
}

func (c *command) isClient() bool {
	return c.tool == "kubectl" || c.tool == "kubeadm" || c.tool == "helm" || c.tool == "curl" || c.tool == "openssl" && c.address != ""
}

// relays reports whether the output is another program's, whose errors are not the command's.
func (c *command) relays() bool {
	return c.tool == "kubectl" && c.has("logs", "exec", "attach", "describe", "events", "event", "debug", "run")
}

// showsResult reports whether a line of kubectl's output can only have come from an API server.
func (c *command) showsResult(text string) bool {
	switch {
	case c.has("config", "kustomize", "completion", "plugin", "help", "--help", "-h", "--client", "--client=true", "--dry-run=client", "--local"):
		return false
	case strings.HasPrefix(text, "^C") || endsWithAny(text, "command not found", ": not found"):
		return false
	case c.has("version"):
		return containsAny(text, "Server Version", "serverVersion")
	case c.relays() && !c.doubtful:
		return true
	}
	first, rest, _ := strings.Cut(text, " ")
	kind, name, named := strings.Cut(first, "/")
	table := strings.HasPrefix(rest, " ") && isName(first) && (!c.doubtful || strings.HasPrefix(first, "NAME"))
	return table || named && isName(kind) && isName(name) && strings.Count(rest, " ") <= 1 ||
		text == "ok" || text == "yes" || startsWithAny(text, "NAME ", "No resources found", "[+]") ||
		!c.doubtful && (startsWithAny(text, "{", "apiVersion:", "Name:", "# HELP", "Forwarding from") ||
			endsWithAny(text, " deleted", " namespace", " rolled out") || strings.Contains(text, " is running at "))
}
