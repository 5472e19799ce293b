package policy

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"fairway/internal/kube"
)

// PeerKind is what an end of a connection is to Calico. The kinds are bits.
type PeerKind int

const (
	// PodPeer is a pod, which policies govern and selectors match.
	PodPeer PeerKind = 1 << iota
	// NodePeer is a node or a hostNetwork pod. It is only an address.
	NodePeer
	// OutsidePeer is any other address.
	OutsidePeer
)

// Peer is one end of a connection.
type Peer struct {
	Kind PeerKind
	// Name is "namespace/name", or an address.
	Name string
	// Pod is nil for a bare address. It is a template for a workload that has no pod yet.
	Pod      *kube.Pod
	Workload kube.Ref
	// Labels are what a selector sees. Only a PodPeer has any.
	Labels kube.Labels
	Node   string
	// Unseen names the pod behind a bare address, if it is known to be one that was not given.
	Unseen string
	// Address is indexed by Family. Where it is not known, Range is what it may come from.
	// A peer with neither is not on that family's network.
	Address [2]netip.Addr
	Range   [2][]netip.Prefix
}

// On reports whether the peer has, or may have, an address of this family.
func (p *Peer) On(family Family) bool { return p.Address[family].IsValid() || len(p.Range[family]) > 0 }

func (p *Peer) setAddresses(addresses []netip.Addr, otherwise [2][]netip.Prefix) {
	for _, ip := range slices.Backward(addresses) {
		p.Address[FamilyOf(ip)] = ip
	}
	if len(addresses) == 0 {
		p.Range = otherwise
	}
}

func privateRanges() [2][]netip.Prefix {
	var ranges [2][]netip.Prefix
	for _, text := range []string{"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"} {
		prefix := netip.MustParsePrefix(text)
		ranges[FamilyOf(prefix.Addr())] = append(ranges[FamilyOf(prefix.Addr())], prefix)
	}
	return ranges
}

func byFamily(prefixes []netip.Prefix) (ranges [2][]netip.Prefix) {
	if len(prefixes) == 0 {
		return privateRanges()
	}
	for _, r := range NewNets(prefixes...).Ranges() {
		ranges[FamilyOf(r.From())] = r.AppendPrefixes(ranges[FamilyOf(r.From())])
	}
	return ranges
}

// orPrivate widens the ranges of each family in use to every private network.
func orPrivate(ranges [2][]netip.Prefix) [2][]netip.Prefix {
	for family, private := range privateRanges() {
		if len(ranges[family]) > 0 {
			ranges[family] = append(private, ranges[family]...)
		}
	}
	return ranges
}

func single(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// findRanges works out where pods and nodes without a known address will get theirs.
func (c *Cluster) findRanges(objects *kube.Objects) {
	var pools, perNode, near, nodes []netip.Prefix
	for _, o := range objects.Others {
		if prefix, err := netip.ParsePrefix(o.Body.Get("spec", "cidr").Text()); o.IsCalico() && o.Kind == "IPPool" && err == nil {
			pools = append(pools, prefix)
		}
	}
	addNode := func(name string, addresses []netip.Addr) {
		for _, ip := range addresses {
			if _, known := c.nodeAt[ip]; !known {
				c.nodeAt[ip], nodes = name, append(nodes, single(ip))
			}
		}
	}
	for _, node := range objects.Nodes {
		perNode = append(perNode, node.PodCIDRs...)
		addNode(node.Name, slices.Concat(node.Addresses, node.Tunnels))
		c.tunnels[node.Name] = node.Tunnels
	}
	for _, o := range objects.Others {
		if spec := o.Body.Get("spec"); o.IsCalico() && o.Kind == "HostEndpoint" {
			for _, text := range spec.Get("expectedIPs").Texts() {
				if ip, err := netip.ParseAddr(text); err == nil {
					addNode(spec.Get("node").Text(), []netip.Addr{ip})
				}
			}
		}
	}
	seen := map[netip.Prefix]bool{}
	for _, pod := range objects.Pods {
		addNode(pod.Node, pod.HostAddrs)
		for _, ip := range pod.Addresses {
			// Pod networks are rarely smaller than this, and a new pod lands in the same one.
			if block, _ := ip.Prefix([]int{16, 48}[FamilyOf(ip)]); !pod.HostNetwork && !seen[block] {
				seen[block], near = true, append(near, block)
			}
		}
	}
	for _, ranges := range [][]netip.Prefix{c.options.PodCIDRs, pools, near, perNode} {
		if c.PodRange = byFamily(ranges); len(ranges) > 0 {
			break
		}
	}
	c.nodeRange = byFamily(nodes)
	if c.WhyHidden("ippools") != "" && len(c.options.PodCIDRs) == 0 {
		c.PodRange = orPrivate(c.PodRange)
	}
	if c.WhyHidden("nodes") != "" {
		c.nodeRange = orPrivate(c.nodeRange)
	}
}

// addPeers makes a peer of each pod, and of each workload that has none.
func (c *Cluster) addPeers(objects *kube.Objects) {
	pods := latest(objects.Pods, func(p kube.Pod) string { return p.Kind + " " + p.ID() })
	owners := kube.Owners(pods)
	running, described := map[kube.Ref]bool{}, map[kube.Ref]bool{}
	for i, pod := range pods {
		running[owners[i]] = running[owners[i]] || !pod.IsTemplate && !pod.Finished
		described[owners[i]] = described[owners[i]] || pod.IsTemplate
	}
	for i := range pods {
		pod := &pods[i]
		// A Job that is known only by a pod which has ended counts as its template would.
		if pod.Finished && owners[i].Kind == "Job" && !described[owners[i]] {
			*pod, described[owners[i]] = pod.AsTemplate(), true
		}
		if pod.Finished || pod.IsTemplate && (running[owners[i]] || owners[i] != pod.Ref()) {
			continue
		}
		peer := c.NewPeer(pod, owners[i])
		c.Peers = append(c.Peers, peer)
		c.byNamespace[pod.Namespace] = append(c.byNamespace[pod.Namespace], peer)
		for _, ip := range pod.Addresses {
			if peer.Kind == PodPeer {
				c.podAt[ip] = peer
			}
		}
	}
}

// NewPeer describes a pod as Calico sees it. The pod need not be in the cluster.
func (c *Cluster) NewPeer(pod *kube.Pod, workload kube.Ref) *Peer {
	p := &Peer{Kind: PodPeer, Name: pod.ID(), Pod: pod, Workload: workload, Node: pod.Node}
	if pod.HostNetwork {
		p.Kind = NodePeer
		p.setAddresses(slices.Concat(pod.Addresses, pod.HostAddrs), c.nodeRange)
		return p
	}
	p.setAddresses(pod.Addresses, c.PodRange)
	p.Labels = c.namespacedLabels(pod.Labels, pod.Namespace)
	p.Labels[OrchestratorLabel], p.Labels[AccountLabel], p.Labels[AccountPrefix+NameLabel] = "k8s", pod.Account, pod.Account
	for key, value := range c.accounts[pod.Namespace+"/"+pod.Account] {
		p.Labels[AccountPrefix+key] = value
	}
	return p
}

func (c *Cluster) namespacedLabels(own kube.Labels, namespace string) kube.Labels {
	inherited, known := c.inherited[namespace]
	if !known {
		inherited = namespaceLabels(kube.Object{Name: namespace})
	}
	labels := make(kube.Labels, len(own)+len(inherited)+3)
	for key, value := range own {
		if !strings.HasPrefix(key, NamespacePrefix) && !strings.HasPrefix(key, AccountPrefix) {
			labels[key] = value
		}
	}
	maps.Copy(labels, inherited)
	return labels
}

func namespaceLabels(namespace kube.Object) kube.Labels {
	labels := kube.Labels{}
	for key, value := range namespace.Labels {
		labels[NamespacePrefix+key] = value
	}
	labels[NamespaceLabel], labels[NamespacePrefix+NameLabel], labels[NamespacePrefix+NamespaceName] = namespace.Name, namespace.Name, namespace.Name
	return labels
}

// PeerAt is whatever has an address: a pod, a node, or something outside.
func (c *Cluster) PeerAt(ip netip.Addr) *Peer {
	if pod := c.podAt[ip]; pod != nil {
		return pod
	}
	p := &Peer{Kind: OutsidePeer, Name: ip.String()}
	if node, known := c.nodeAt[ip]; known {
		p.Kind, p.Node = NodePeer, node
	}
	p.Address[FamilyOf(ip)] = ip
	return p
}

// SomeNode is a node of which nothing is known but that it is not the other end's.
func (c *Cluster) SomeNode() *Peer {
	return &Peer{Kind: NodePeer, Name: "another node", Range: c.nodeRange}
}

// InNamespace lists the pods and podless workloads of a namespace.
func (c *Cluster) InNamespace(namespace string) []*Peer { return c.byNamespace[namespace] }

type manifest interface {
	kube.Pod | kube.Service | kube.Slice
}

// latest keeps the last of each object that was given twice, as applying them in order would.
func latest[T manifest](objects []T, identity func(T) string) []T {
	position := make(map[string]int, len(objects))
	kept := make([]T, 0, len(objects))
	for _, o := range objects {
		if i, again := position[identity(o)]; again {
			kept[i] = o
		} else {
			position[identity(o)], kept = len(kept), append(kept, o)
		}
	}
	return kept
}
