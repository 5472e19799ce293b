package policy

import (
	"maps"
	"slices"
	"strconv"

	"fairway/internal/kube"
	"fairway/internal/policy/selector"
	"fairway/internal/policy/traffic"
)

// assumeBefore puts a stand-in into a tier of stand-ins, whose name sorts it first among those of its order.
func (tiers tierSet) assumeBefore(order float64, p *Policy) {
	key := assumedTier + strconv.FormatFloat(order, 'g', -1, 64)
	if tiers[key] == nil {
		tiers[key] = &Tier{Name: assumedTier, Order: order, Passes: true}
	}
	p.Tier, tiers[key].Policies = tiers[key], append(tiers[key].Policies, p)
}

// enforced are the policies that are no stand-ins.
func (tiers tierSet) enforced() []*Policy {
	var all []*Policy
	for _, name := range slices.Sorted(maps.Keys(tiers)) {
		all = append(all, tiers[name].Policies...)
	}
	return slices.DeleteFunc(all, func(p *Policy) bool { return p.Assumed })
}

// WithoutStandIns is the cluster as if what is not modelled did nothing. It is c if there is no such thing.
func (c *Cluster) WithoutStandIns() *Cluster {
	bare := *c
	if bare.Tiers = slices.DeleteFunc(slices.Clone(c.Tiers), func(t *Tier) bool { return t.Name == assumedTier }); len(bare.Tiers) == len(c.Tiers) {
		return c
	}
	return &bare
}

// ChangedInDoubt lists the policies that are not wholly modelled, and that differ between two clusters.
func ChangedInDoubt(before, after *Cluster) []*Policy {
	inDoubt := func(c *Cluster) (all []*Policy, bodies map[string]kube.Value) {
		bodies = map[string]kube.Value{}
		for _, p := range c.Policies() {
			if p.Kind != "" && slices.ContainsFunc(slices.Concat(p.Rules[:]...), func(r *Rule) bool { return r.Doubt != "" }) {
				all, bodies[p.Title()] = append(all, p), p.Body
			}
		}
		return all, bodies
	}
	old, was := inDoubt(before)
	next, is := inDoubt(after)
	var changed []*Policy
	for _, p := range slices.Concat(next, old) {
		a, b := was[p.Title()], is[p.Title()]
		// Cilium also keeps rules under specs.
		if !a.Get("spec").Equal(b.Get("spec")) || !a.Get("specs").Equal(b.Get("specs")) {
			changed, was[p.Title()] = append(changed, p), b
		}
	}
	return changed
}

// unmodelled stands in for an object whose effect is not known: it may do these things to any
// traffic of the pods in its namespace, with these kinds of peer.
func unmodelled(o kube.Object, why string, peers PeerKind, actions ...Action) *Policy {
	p := &Policy{Object: o, Subject: selector.Everything(), SubjectAt: o.At, Governs: [2]bool{true, true}, Assumed: true}
	if o.Namespace != "" {
		p.Subject = selector.OneOf(NamespaceLabel, o.Namespace)
	}
	for d := range p.Rules {
		for _, action := range actions {
			r := &Rule{Policy: p, At: o.At, Action: action, Within: traffic.All(), Numbered: traffic.All(), Doubt: why}
			r.Peer(Direction(d)).Only = peers
			p.Rules[d] = append(p.Rules[d], r)
		}
	}
	return p
}

// hostStandIns are for host endpoints, whose policy can drop traffic to a node or through it.
func hostStandIns(objects []kube.Object, forwarding []*Policy) []*Policy {
	hosts := slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool { return !o.IsCalico() || o.Kind != "HostEndpoint" })
	if len(hosts) == 0 {
		return nil
	}
	stands := []*Policy{unmodelled(hosts[0], "host endpoints are not modelled, and their policy applies to the nodes' own traffic", NodePeer, Deny)}
	for _, p := range forwarding {
		if slices.ContainsFunc(hosts, func(host kube.Object) bool { return p.Subject.Matches(host.Labels) }) {
			stands = append(stands, unmodelled(p.Object, "applyOnForward acts on host endpoints, which are not modelled", 0, Deny))
		}
	}
	return stands
}

// HostEndpoint returns one of the cluster's host endpoints, if it has any.
func (c *Cluster) HostEndpoint() (kube.Object, bool) {
	if i := slices.IndexFunc(c.Objects.Others, func(o kube.Object) bool { return o.IsCalico() && o.Kind == "HostEndpoint" }); i >= 0 {
		return c.Objects.Others[i], true
	}
	return kube.Object{}, false
}
