//go:build linux

package proxy

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"fairway/internal/haproxy/stat"
	"fairway/internal/probe"
	"fairway/internal/proxy/logging"
	"fairway/internal/proxy/spec"
	"fairway/internal/proxy/status"
)

func (k *backend) newServer(s *spec.Server, address netip.AddrPort, checker *probe.Checker) *server {
	v := &server{spec: s, back: k, address: address, weight: s.Weight, maxConn: s.MaxConn, warmingSince: never, seed: seedOf(s.Name)}
	v.changedAt, v.check.checker = k.b.now, checker
	v.check.timer.owner, v.name.timer.owner = onExpiry(v.runCheck), onExpiry(v.lookUpName)
	if s.Check != nil {
		// As in HAProxy, the first failure is enough.
		v.check.health = s.Check.Rise
	}
	if s.Disabled {
		v.admin, v.down, v.check.health = status.Maint, true, 0
	}
	if k.ranksByReadyz {
		// Servers that are known to work come first until this one has answered.
		v.doubtedAt, v.doubtedUntil = k.b.now, k.b.now+doubtLasts
	}
	return v
}

// configure makes the backend follow a plan. A server keeps its health, its connections and what an
// operator has set, unless the file has changed that very setting.
func (k *backend) configure(s *spec.Backend, plan *Plan) {
	k.spec, k.removed, k.followed = s, false, slices.Contains(plan.followed, s)
	if s.API == spec.NotAPI && !k.followed {
		k.b.timers.stop(&k.nextRound)
		k.ranksByReadyz = false
	}
	others := k.servers
	k.servers = nil
	for _, wanted := range s.Servers {
		address := netip.AddrPortFrom(plan.addresses[wanted], wanted.Port)
		i := slices.IndexFunc(others, func(v *server) bool {
			return v.inFile && v.spec.Name == wanted.Name && v.spec.Host == wanted.Host && v.spec.Port == wanted.Port
		})
		if i < 0 {
			v := k.newServer(wanted, address, plan.checkers[wanted])
			v.inFile, k.servers = true, append(k.servers, v)
			v.restartChecks()
			v.planLookup()
			continue
		}
		k.servers = append(k.servers, others[i])
		others[i].configure(wanted, plan.checkers[wanted])
		others = slices.Delete(others, i, i+1)
	}
	for _, v := range others {
		v.inFile = false
		k.b.timers.stop(&v.name.timer)
	}
	k.servers = append(k.servers, others...)
	for _, v := range k.servers[:len(s.Servers)] {
		if address := netip.AddrPortFrom(plan.addresses[v.spec], v.spec.Port); address.IsValid() && (v.name.pinned || !v.address.IsValid()) {
			v.name.pinned = false
			v.readdress(address)
		}
	}
	k.listDiscovered()
}

func (v *server) configure(s *spec.Server, checker *probe.Checker) {
	old, c := v.spec, &v.check
	v.spec, c.checker = s, checker
	if s.Weight != old.Weight {
		v.weight = s.Weight
	}
	if s.MaxConn != old.MaxConn {
		v.maxConn = s.MaxConn
	}
	switch {
	case s.Check == nil && old.Check != nil:
		c.health, c.down, c.last = 0, false, stat.Check{}
		if !v.back.ranksByReadyz {
			v.standing = standing{}
		}
	case s.Check == nil:
	case old.Check == nil:
		c.health, c.down = s.Check.Rise, false
	case c.down:
		c.health = min(c.health, s.Check.Rise-1)
	default:
		c.health = s.Check.Rise + min(max(0, c.health-old.Check.Rise), s.Check.Fall-1)
	}
	switch {
	case s.Disabled && !old.Disabled:
		v.setAdmin(status.Maint)
	case old.Disabled && !s.Disabled:
		v.setAdmin(status.Ready)
	}
	v.renewCheck()
	if v.name.timer.place == 0 {
		v.planLookup()
	}
}

// listDiscovered joins the cluster's list to the file's. A server that both have stays the file's.
func (k *backend) listDiscovered() {
	var listed []netip.AddrPort
	if k.followed {
		listed = k.b.discovered
	}
	for _, v := range k.servers {
		v.discovered = v.inFile && slices.Contains(listed, v.address)
	}
	model := k.model()
	for _, address := range listed {
		if model == nil || slices.ContainsFunc(k.servers, func(v *server) bool { return v.discovered && v.address == address }) {
			continue
		}
		s := *model.spec
		s.Name, s.Host, s.Port, s.Backup, s.Disabled = discoveredName(address), address.Addr().String(), address.Port(), false, false
		s.Weight = cmp.Or(s.Weight, 1)
		if i := slices.IndexFunc(k.servers, func(v *server) bool { return !v.inFile && v.spec.Name == s.Name }); i >= 0 {
			s.ID, k.servers[i].discovered = k.servers[i].spec.ID, true
			k.servers[i].configure(&s, model.check.checker)
			continue
		}
		s.ID = 1 + slices.MaxFunc(k.servers, func(a, b *server) int { return a.spec.ID - b.spec.ID }).spec.ID
		v := k.newServer(&s, address, model.check.checker)
		v.discovered, v.retired, k.servers = true, true, append(k.servers, v)
	}
	k.review()
}

// model is the server whose settings discovered ones get.
func (k *backend) model() *server {
	var model *server
	for _, v := range k.servers {
		if v.inFile && (model == nil || model.spec.Backup && !v.spec.Backup) {
			model = v
		}
	}
	return model
}

func discoveredName(address netip.AddrPort) string {
	return address.Addr().WithZone("").String() + ":" + strconv.Itoa(int(address.Port()))
}

// chooseList drops the servers that only the file has, while a discovered one is known to be alive.
// A list of addresses that cannot be reached from here must not empty the pool.
func (k *backend) chooseList() {
	trusted := slices.ContainsFunc(k.servers, func(v *server) bool {
		return v.discovered && v.admin == status.Ready && v.weight > 0 && (v.heard || k.b.strict && v.spec.Check == nil)
	})
	for _, v := range k.servers {
		retired := !v.discovered && (!v.inFile || trusted)
		if retired == v.retired {
			continue
		}
		if v.retired = retired; !retired {
			v.doubtedAt, v.doubtedUntil = k.b.now, k.b.now+doubtLasts
			v.restartChecks()
		}
		switch {
		case !k.followed:
		case retired:
			k.announce(logging.Notice, "%s leaves the pool: the cluster does not list %s.", v.title(), v.address)
		case v.discovered:
			k.announce(logging.Notice, "%s joins the pool: the cluster lists it.", v.title())
		default:
			k.announce(logging.Warning, "%s returns to the pool: no server that the cluster lists is alive.", v.title())
		}
	}
}

// forgetUnused drops what no list has and no session uses. It reports whether that is the whole backend.
func (k *backend) forgetUnused() bool {
	gone := k.removed && k.traffic.current == 0
	k.servers = slices.DeleteFunc(k.servers, func(v *server) bool {
		unused := gone || !v.inFile && !v.discovered && v.traffic.current == 0
		if unused {
			v.inFile, v.retired = false, true
			v.stopChecks()
			k.b.timers.stop(&v.name.timer)
		}
		return unused
	})
	if gone {
		k.b.timers.stop(&k.nextRound)
	}
	return gone
}
