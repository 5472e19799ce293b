package observe

import (
	"net/netip"
	"time"
)

// Host is the state of the machine around one HAProxy instance.
type Host struct {
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// Serve is nil for an HAProxy.
	Serve *Serve `json:"serve,omitempty"`
	// Addresses are those of the interfaces in HAProxy's network namespace.
	Addresses []netip.Addr `json:"addresses"`
	// NonlocalBind and NonlocalBind6 are the ip_nonlocal_bind sysctls, or nil if unread.
	NonlocalBind  *bool `json:"nonlocal_bind,omitempty"`
	NonlocalBind6 *bool `json:"nonlocal_bind6,omitempty"`
	// Listeners are the listening TCP sockets, or nil if they could not be read.
	Listeners []Listener `json:"listeners"`
	// Processes are the instance's processes. It is empty if HAProxy is not running.
	Processes []Process `json:"processes"`
	// Variables are those of HAProxy's environment that its configuration uses, less any secret.
	// EnvironmentRead says that the environment was read, so that other names are unset.
	Variables       []Variable `json:"variables,omitempty"`
	EnvironmentRead bool       `json:"environment_read,omitempty"`
	// Validated is the verdict of haproxy -c, or nil if it was not run.
	Validated *bool `json:"validated,omitempty"`
}

// Listener is a listening TCP socket.
type Listener struct {
	Address netip.AddrPort `json:"address"`
	// Waiting counts the connections that the kernel has completed and the program not accepted.
	Waiting int `json:"waiting"`
	// PID and Program name the owner, if it could be seen.
	PID     int    `json:"pid,omitempty"`
	Program string `json:"program,omitempty"`
}

// Process is one HAProxy process.
type Process struct {
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	// Master marks the parent in master-worker mode. Old marks a worker that a reload replaced.
	Master bool `json:"master,omitempty"`
	Old    bool `json:"old,omitempty"`
	// Resident is its memory in bytes.
	Resident int64 `json:"resident"`
}

// Variable is an environment variable. A secret one is listed as set, with no value.
type Variable struct {
	Name   string `json:"name"`
	Value  string `json:"value,omitempty"`
	Secret bool   `json:"secret,omitempty"`
}
