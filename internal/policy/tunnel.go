package policy

import (
	"net/netip"
	"slices"

	"fairway/internal/kube"
)

// Tunnels are the addresses from which a node reaches pods on other nodes, under IP-in-IP or VXLAN.
func (c *Cluster) Tunnels(node string) []netip.Addr { return c.tunnels[node] }

// Tunnelled lists the flows that a hostNetwork pod's flow to a pod on another node may arrive as.
// With surely, it never arrives from the node's own address.
func (c *Cluster) Tunnelled(f Flow) (flows []Flow, surely bool) {
	if f.From.Kind != NodePeer || f.From.Pod == nil || f.To.Kind != PodPeer || f.FromOwnNode() {
		return nil, false
	}
	for _, ip := range c.tunnels[f.From.Node] {
		if FamilyOf(ip) == f.Family {
			through := f
			through.From = &Peer{Kind: NodePeer, Name: ip.String() + " (the tunnel of " + f.From.Node + ")", Node: f.From.Node}
			through.From.Address[f.Family] = ip
			flows = append(flows, through)
		}
	}
	return flows, len(flows) == 1 && slices.ContainsFunc(c.Objects.Others, func(o kube.Object) bool {
		spec := o.Body.Get("spec")
		pool, err := netip.ParsePrefix(spec.Get("cidr").Text())
		always := spec.Get("ipipMode").Text() == "Always" || spec.Get("vxlanMode").Text() == "Always"
		return o.IsCalico() && o.Kind == "IPPool" && err == nil && always && NewNets(pool).Holds(f.To, f.Family) == Yes
	})
}
