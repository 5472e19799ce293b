// Package status is what the balancer tells about itself, and what it can be told at run time.
package status

import (
	"errors"
	"net/netip"
	"time"

	"fairway/internal/haproxy/stat"
	"fairway/internal/proxy/spec"
)

// Balancer is a running balancer. Its methods may be called from any goroutine.
type Balancer interface {
	spec.Pools
	Snapshot() Snapshot
	// Change alters one server, or fails with ErrNoBackend or ErrNoServer.
	Change(backend, server string, change Change) error
}

// The errors of Balancer.Change.
var (
	ErrNoBackend = errors.New("no such backend")
	ErrNoServer  = errors.New("no such server")
)

// Change is what to do to a server. Zero fields change nothing.
type Change struct {
	Admin *Admin
	// Weight is from 0 to 256.
	Weight  *int
	MaxConn *int
	// Address replaces the server's until the next reload. Port 0 keeps the port.
	Address netip.AddrPort
	// Up forces the health, which the next checks may change again.
	Up *bool
	// Checks pauses or resumes the checks.
	Checks *bool
	// Shutdown ends the server's connections.
	Shutdown bool
}

// Admin is the state that an operator gave a server.
type Admin int

// The states of "set server ... state".
const (
	Ready Admin = iota
	Drain
	Maint
)

// Rank is how well a server works. New connections go to the best rank that has a member.
type Rank int

// The ranks, best first.
const (
	RankReady Rank = iota
	RankSlow
	RankNotReady
	RankDead
)

func (r Rank) String() string { return [...]string{"ready", "slow", "not ready", "no handshake"}[r] }

// Snapshot is the balancer's state at one moment. It shares only specs, which never change.
type Snapshot struct {
	Spec    *spec.Spec
	Version string
	PID     int
	Strict  bool
	// Loaded is when the configuration in force was loaded.
	Now, Started, Loaded time.Time
	// Reloads counts every reload, and FailedReloads the latest failures in a row.
	Reloads, FailedReloads int
	// ReloadError says why the latest reload failed.
	ReloadError string
	Stopping    bool
	// FileLimit is the soft limit of open files.
	FileLimit uint64
	Traffic
	// Shed counts connections closed for want of descriptors, and DroppedLogs lines not logged.
	Shed, DroppedLogs uint64

	Frontends []Frontend
	Backends  []Backend
}

// Traffic counts connections and their bytes. In is from the client.
type Traffic struct {
	Current, Max int
	Total        uint64
	// Rate is the connections of the last second.
	Rate, MaxRate     int
	BytesIn, BytesOut uint64
}

// Frontend is one frontend's state.
type Frontend struct {
	Spec *spec.Frontend
	Traffic
	// Full says that a maxconn keeps it from accepting.
	Full bool
	// DeniedConnections and DeniedContent count what the two lists of rules rejected.
	DeniedConnections, DeniedContent uint64
}

// Pool is what backends and servers both count.
type Pool struct {
	Traffic
	Up               bool
	Queued, MaxQueue int
	// Picked is lbtot.
	Picked                               uint64
	ConnectErrors, Retries, Redispatches uint64
	ClientAborts, ServerAborts           uint64
	// Downs counts the changes from UP to DOWN.
	Downs                 uint64
	SinceChange, Downtime time.Duration
	// SinceUsed is the time since the last connection, or negative if there was none.
	SinceUsed time.Duration
}

// Backend is one backend's state.
type Backend struct {
	Spec *spec.Backend
	Pool
	// API says that /readyz ranks its servers.
	API bool
	// Replays counts ClientHellos sent to a further server, and ReplaysDenied those that the
	// budget held back.
	Replays, ReplaysDenied uint64
	// LastResort counts connections given to a server that was not ready, for want of a better one.
	LastResort uint64
	Servers    []Server
}

// Server is one server's state.
type Server struct {
	// Spec has the name, id and settings. For a discovered server it is made from the file's first.
	Spec *spec.Server
	Pool
	// Address is invalid while a name has not resolved.
	Address netip.AddrPort
	Admin   Admin
	Rank    Rank
	// Weight is the one set, and EffectiveWeight what slowstart has reached.
	Weight, EffectiveWeight int
	MaxConn                 int

	// Checked says that something probes the server, and ChecksPaused that an operator stopped that.
	Checked, ChecksPaused bool
	// Health is HAProxy's counter for the file's check: from 0 to rise+fall-1, and UP from rise.
	Health int
	// Check is the result that explains the server's state, or zero before the first.
	Check        stat.Check
	FailedChecks uint64
	// Moved counts connections cut so that their clients would reach a better server.
	Moved uint64
}
