// Package container holds the checks about the process itself: its limits, its use of CPU and
// memory, and the container or static pod that it runs in.
package container

import (
	"cmp"
	"embed"
	"fmt"
	"strconv"
	"strings"

	"fairway/internal/check"
	"fairway/internal/container"
	"fairway/internal/haproxy/logs"
	"fairway/internal/model"
	"fairway/internal/phrase"
	"fairway/internal/source"
)

//go:embed pages
var pages embed.FS

const (
	fileTableID   = "file-table-too-large"
	staleMountID  = "config-mount-stale"
	killedID      = "killed-for-memory"
	restartLoopID = "restart-loop"
	cpuID         = "cpu-unexplained"
)

// Causes are the faults that keep HAProxy from starting or checking, in order of priority.
func Causes() []check.Check {
	return check.WithPages(pages, mountCreatedEmpty(), fileTableTooLarge(), processSuspended(), maxconnOverLimit(), mountStale(), containerDNS(), externalCheckStalls(), checkStorm())
}

// Strains are what wears a running HAProxy down or will stop a later start, and then what only reports a symptom.
func Strains() []check.Check {
	return check.WithPages(pages, releaseSpins(), busyPolling(), threadsOverQuota(), tableAtNextStart(), limitNotInForce(), manifestBackup(),
		fileLimitHuge(), killedForMemory(), restartLoop(), cpuUnexplained())
}

// hugeLimit is a limit on open files that no program needs, and that harms those which go by it.
const hugeLimit = 1 << 24

// startSymptoms are what a start that never ends well brings about.
func startSymptoms() []string {
	return []string{"config-rejected", "haproxy-not-running", "config-not-loaded", restartLoopID}
}

func noListenerFaults() []logs.Fault { return []logs.Fault{logs.Refused, logs.Unreachable} }

// name is the program that the evidence is about.
func name(site *model.Site) string {
	switch p := site.Runtime.Process; {
	case !site.OtherProgram():
		return "HAProxy"
	case p != nil && p.Name != "":
		return p.Name
	}
	return "The process"
}

func aboutProcess(site *model.Site) check.Finding {
	if p := site.Runtime.Process; site.OtherProgram() {
		return check.Finding{Subject: strings.TrimSpace("process " + cmp.Or(p, &container.Process{}).Name)}
	}
	return check.Finding{Subject: "process haproxy"}
}

// globalAt is where a global setting is or would go.
func globalAt(site *model.Site) source.Span {
	if len(site.Config.Sections) == 0 {
		return source.Span{}
	}
	return source.FirstSet(site.Config.Global.Section.At(), site.Config.Sections[0].At())
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func pidOf(p *container.Process) string {
	if p == nil || p.PID == 0 {
		return "PID"
	}
	return strconv.Itoa(p.PID)
}

// containerWord names the container in a command.
func containerWord(site *model.Site) string {
	c := cmp.Or(site.Runtime.Container, &container.Container{})
	switch {
	case !inPod(site) && c.Name != "":
		return phrase.ShellWord(c.Name)
	case c.ID != "":
		return phrase.ShellWord(shortID(c.ID))
	case len(site.Runtime.Manifests) > 0:
		return "$(crictl ps -a -l -q --name " + phrase.ShellWord(site.Runtime.Manifests[0].Name) + ")"
	}
	return "CONTAINER"
}

func shortID(id string) string { return id[:min(len(id), 13)] }

func inPod(site *model.Site) bool {
	c := site.Runtime.Container
	return len(site.Runtime.Manifests) > 0 || c != nil && c.Pod+c.SandboxID != "" ||
		site.Runtime.Process != nil && strings.Contains(site.Runtime.Process.CgroupPath.Value, "kubepods")
}

// engine is the command that manages the container, or "" if that is not known.
func engine(site *model.Site) string {
	switch c := site.Runtime.Container; {
	case c != nil && (c.Runtime == "docker" || c.Runtime == "podman"):
		return c.Runtime
	case inPod(site):
		return "crictl"
	}
	return ""
}

// restartCommands start HAProxy afresh. The kubelet starts again a container that was stopped.
func restartCommands(site *model.Site) []string {
	switch tool := engine(site); {
	case tool == "crictl" && site.Ended():
		return nil
	case tool == "crictl" || tool != "" && inPod(site):
		return []string{tool + " stop " + containerWord(site)}
	case tool != "":
		return []string{tool + " restart " + containerWord(site)}
	case site.Runtime.Unit().Name == "haproxy":
		return []string{"systemctl restart haproxy"}
	}
	return nil
}

func restartWords(site *model.Site) string {
	if site.InContainer() {
		return "restart the container"
	}
	return "restart HAProxy"
}

// hostFileNote says which file to edit, where the one that was read is a copy of it.
func hostFileNote(site *model.Site) string {
	host := site.HostConfigPath().Value
	if host == "" || site.HasConfig() && site.Files[0].Name == host {
		return ""
	}
	return "On the host the file is " + host + "."
}

func first(cites []source.Cite, n int) []source.Cite { return cites[:min(len(cites), n)] }
