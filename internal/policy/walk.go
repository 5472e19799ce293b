package policy

import (
	"slices"

	"fairway/internal/policy/traffic"
)

// Verdict is the fate of a connection.
type Verdict string

// The verdicts. Mixed is for several pods or backends whose verdicts differ.
const (
	Allowed Verdict = "allowed"
	Denied  Verdict = "denied"
	Mixed   Verdict = "mixed"
	Unknown Verdict = "unknown"
)

// Flow is the first packet of a connection, after any Service has been resolved.
type Flow struct {
	From, To *Peer
	Packet   traffic.Packet
	Family   Family
}

// Ends returns the pod whose walk a direction is, and the other end.
func (f Flow) Ends(d Direction) (self, other *Peer) {
	if d == Egress {
		return f.From, f.To
	}
	return f.To, f.From
}

// Walk is how one pod's policies decide a packet in one direction.
type Walk struct {
	Direction Direction
	Verdict   Verdict
	// Exempt says why no policy applies at all, or is empty.
	Exempt string
	// Stops are the tiers that govern the pod, as far as the packet gets if no doubtful rule applies.
	Stops []Stop
	// Doubts are the rules that may or may not apply, where that leaves the verdict unknown.
	Doubts []*Rule
}

// Stop is what happens in one tier.
type Stop struct {
	Tier *Tier
	// Policies are all that select the pod.
	Policies []*Policy
	// Rule decides or passes. It is nil at the end of the tier.
	Rule *Rule
}

// Decider is the stop at which the walk ends, or nil if the packet outlasts every tier and is allowed.
func (w Walk) Decider() *Stop {
	if len(w.Stops) == 0 {
		return nil
	}
	last := &w.Stops[len(w.Stops)-1]
	if last.Rule == nil && last.Tier.Passes || last.Rule != nil && last.Rule.Action == Pass {
		return nil
	}
	return last
}

// Governing lists the tier's policies that apply to a pod in a direction, in order.
func (t *Tier) Governing(p *Peer, d Direction) []*Policy {
	var policies []*Policy
	for _, policy := range t.Policies {
		if policy.Governs[d] && (policy.Namespace == "" || policy.Namespace == p.Pod.Namespace) && policy.Subject.Matches(p.Labels) {
			policies = append(policies, policy)
		}
	}
	return policies
}

// Applies says whether a rule matches a flow.
func (c *Cluster) Applies(r *Rule, f Flow) Truth {
	match := r.Certainty(f.Family)
	if match == No || !c.Packets(r, f.To, f.Family).Has(f.Packet) {
		return No
	}
	return min(match, c.Matches(&r.Source, f.From, f.Family), c.Matches(&r.Destination, f.To, f.Family))
}

// FromOwnNode reports whether the source is the destination's node, which always reaches its pods.
func (f Flow) FromOwnNode() bool {
	return f.From.Kind == NodePeer && f.From.Node != "" && f.From.Node == f.To.Node
}

// IsPolicedHost reports whether a peer may be a host endpoint. Its traffic with pods is put in doubt by their walks.
func (c *Cluster) IsPolicedHost(p *Peer) bool { return c.hostsPoliced && p.Kind == NodePeer }

// Walk takes a packet through one end's policies. It follows both branches of every doubt, and
// gives a verdict only if they agree.
func (c *Cluster) Walk(f Flow, d Direction) Walk {
	w := Walk{Direction: d, Verdict: Allowed}
	switch self, other := f.Ends(d); {
	case self.Unseen != "":
		w.Verdict, w.Exempt = Unknown, self.Name+" is pod "+self.Unseen+", which is not in the input"
		return w
	case self.Kind == OutsidePeer:
		w.Exempt = self.Name + " is outside the cluster"
		return w
	case c.IsPolicedHost(self) && other.Kind != PodPeer:
		w.Verdict, w.Exempt = Unknown, self.Name+" is on the host's network, and the policy of host endpoints is not modelled"
		return w
	case self.Kind == NodePeer:
		w.Exempt = self.Name + " is on the host's network, which pod policies do not govern"
		return w
	case d == Ingress && f.FromOwnNode():
		w.Exempt = "a node always reaches its own pods"
		return w
	}
	mayAllow, mayDeny := c.walkTiers(f, &w)
	switch {
	case mayAllow && mayDeny:
		w.Verdict = Unknown
		return w
	case mayDeny:
		w.Verdict = Denied
	}
	w.Doubts = nil
	return w
}

func (c *Cluster) walkTiers(f Flow, w *Walk) (mayAllow, mayDeny bool) {
	self, _ := f.Ends(w.Direction)
	decided := false
	for _, tier := range c.Tiers {
		stop := Stop{Tier: tier, Policies: tier.Governing(self, w.Direction)}
		if len(stop.Policies) == 0 {
			continue
		}
		var actions []Action
		if stop.Rule, actions = c.firstMatch(stop.Policies, f, w); stop.Rule == nil && tier.Passes {
			actions = append(actions, Pass)
		} else if stop.Rule == nil {
			actions = append(actions, Deny)
		}
		if !decided && !stop.Policies[0].Assumed {
			w.Stops, decided = append(w.Stops, stop), actions[len(actions)-1] != Pass
		}
		mayAllow, mayDeny = mayAllow || slices.Contains(actions, Allow), mayDeny || slices.Contains(actions, Deny)
		if !slices.Contains(actions, Pass) {
			return mayAllow, mayDeny
		}
	}
	// The profile of the pod's namespace allows whatever gets this far.
	return true, mayDeny
}

// firstMatch finds the first rule that surely applies, and the actions of all that may.
func (c *Cluster) firstMatch(policies []*Policy, f Flow, w *Walk) (*Rule, []Action) {
	var actions []Action
	for _, policy := range policies {
		for _, r := range policy.Rules[w.Direction] {
			if r.Action == Log {
				continue
			}
			switch c.Applies(r, f) {
			case Yes:
				return r, append(actions, r.Action)
			case Maybe:
				actions, w.Doubts = append(actions, r.Action), append(w.Doubts, r)
			}
		}
	}
	return nil, actions
}

// Both combines the verdicts of the two walks of one connection.
func Both(egress, ingress Verdict) Verdict {
	switch {
	case egress == Denied || ingress == Denied:
		return Denied
	case egress == Unknown || ingress == Unknown:
		return Unknown
	}
	return Allowed
}

// Decide is the verdict of both walks.
func (c *Cluster) Decide(f Flow) Verdict {
	return Both(c.Walk(f, Egress).Verdict, c.Walk(f, Ingress).Verdict)
}
