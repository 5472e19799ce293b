//go:build linux

package proxy

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"fairway/internal/proxy/logging"
)

// apply switches to a plan whose listeners are open, between two events.
func (b *Balancer) apply(plan *Plan, bindings []binding) {
	b.spec, b.loaded = plan.Spec, time.Now()
	b.applyBackends(plan)
	b.setBudget()

	old := b.frontends
	b.frontends = nil
	for _, s := range plan.Spec.Frontends {
		f := &frontend{b: b}
		if i := slices.IndexFunc(old, func(f *frontend) bool { return f.spec.Name == s.Name }); i >= 0 {
			f = old[i]
		}
		f.configure(s)
		b.frontends = append(b.frontends, f)
	}
	b.applyListeners(bindings)
	b.keepHouse()
}

func (b *Balancer) applyBackends(plan *Plan) {
	old := b.backends
	b.backends, b.backendNamed = nil, map[string]*backend{}
	for _, s := range plan.Spec.Backends {
		k := b.newBackend()
		if i := slices.IndexFunc(old, func(k *backend) bool { return k.spec.Name == s.Name }); i >= 0 {
			k = old[i]
			old = slices.Delete(old, i, i+1)
		}
		b.backends, b.backendNamed[s.Name] = append(b.backends, k), k
		k.configure(s, plan)
	}
	for _, k := range old {
		k.removed = true
	}
	b.backends = append(b.backends, old...)
}

func (b *Balancer) applyListeners(bindings []binding) {
	old := b.listeners
	b.listeners = nil
	for _, wanted := range bindings {
		l := &listener{b: b, place: wanted.place}
		if i := slices.IndexFunc(old, func(l *listener) bool { return l.place == wanted.place }); i >= 0 {
			l = old[i]
			old = slices.Delete(old, i, i+1)
		} else if err := b.watch(&l.socket, wanted.fd, unix.EPOLLIN, l); err != nil {
			b.announce(logging.Alert, fmt.Sprintf("Cannot take connections on %s: %v.", wanted.place.address, err))
			continue
		}
		l.rest.owner, l.level, l.front = l, wanted.level, nil
		if wanted.front != nil {
			l.front = b.frontends[slices.Index(b.spec.Frontends, wanted.front)]
		}
		b.listeners = append(b.listeners, l)
	}
	for _, l := range old {
		l.retire()
	}
	b.adjustListeners()
}

func (b *Balancer) noteReload(err error) {
	if b.reloads++; err != nil {
		b.failedReloads++
		b.reloadError = err.Error()
		return
	}
	b.failedReloads, b.reloadError = 0, ""
}
