//go:build linux

package proxy

import (
	"context"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"fairway/internal/proxy/logging"
)

// Running is a balancer inside the test's process, which keeps its signals and its user.
type Running struct {
	*Balancer
	process *process
	Ended   <-chan error
}

func Start(ctx context.Context, o Options, log *logging.Logger) (*Running, error) {
	p, err := start(ctx, o, log)
	if err != nil {
		return nil, err
	}
	return &Running{p.b, p, p.launch()}, nil
}

func (r *Running) Reload() bool                { return r.process.reload() == "" }
func (r *Running) Drain(timeout time.Duration) { r.post(func() { r.drain(timeout) }) }
func (r *Running) Stop()                       { r.call(r.stop); <-r.done }

// Discover stands in for the cluster's answer, for every backend.
func (r *Running) Discover(addresses ...netip.AddrPort) {
	r.call(func() {
		for _, k := range r.backends {
			k.followed = true
		}
	})
	r.setDiscovered(addresses)
}

// Held counts what sessions hold: their sockets, lent pipes and places on servers.
func (r *Running) Held() (n int) {
	r.call(func() {
		n = r.open - 1 - len(r.listeners) + r.pipes.open - len(r.pipes.idle) + r.traffic.current
		for _, k := range r.backends {
			n += k.traffic.current + k.queue.Len()
			for _, v := range k.servers {
				n += max(v.traffic.current, -v.traffic.current)
			}
		}
	})
	return n
}

// ShrinkBuffers makes every write of more than a few KiB a short one, on the sockets that are open.
func (r *Running) ShrinkBuffers() {
	r.call(func() {
		for _, s := range r.sockets {
			if s != nil {
				setOption(int(s.fd), unix.SOL_SOCKET, unix.SO_SNDBUF, 4<<10)
			}
		}
	})
}

// DropSpares frees the bounded store of memory that is kept for new sessions.
func (r *Running) DropSpares() { r.call(func() { r.spare = nil }) }

// Skip moves the loop's clock on.
func (r *Running) Skip(d time.Duration) {
	r.call(func() { r.started, r.alarm = r.started.Add(-d), never })
	r.call(func() {})
}
