package matrix

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"fairway/internal/kube"
	"fairway/internal/policy"
	"fairway/internal/policy/traffic"
)

// Connection says that every member of From reaches every member of To on these ports. A member is
// a workload, a pod that differs from the rest of its workload, or a block of outside addresses.
type Connection struct {
	From, To []string
	Ports    traffic.Set
}

// Map is who reaches whom, on TCP, UDP and SCTP.
type Map struct{ Allowed, Unknown []Connection }

// Peers are the cluster's peers on a family's network, followed by one for each outside block.
func Peers(c *policy.Cluster, family policy.Family) (peers []*policy.Peer, blocks []Block) {
	peers = slices.DeleteFunc(slices.Clone(c.Peers), func(p *policy.Peer) bool { return !p.On(family) })
	blocks = Outside(family, c)
	for _, b := range blocks {
		peers = append(peers, b.Peer)
	}
	return peers, blocks
}

// Connect maps a cluster.
func Connect(c *policy.Cluster, family policy.Family) Map {
	peers, blocks := Peers(c, family)
	m, names := New(c, peers, family), newNames(peers, blocks)
	allowed, unknown := newGroups(m.table, len(peers)), newGroups(m.table, len(peers))
	for to := range peers {
		for _, r := range m.column(to) {
			allowed.add(r.sure, r.peers)
			unknown.add(m.table.minus(r.possible, r.sure), r.peers)
		}
		allowed.endColumn(to)
		unknown.endColumn(to)
	}
	return Map{allowed.connections(names), unknown.connections(names)}
}

// groups gathers the destinations that the same sources reach on the same ports.
type groups struct {
	table  *table
	ports  packets
	size   int
	column []region
	byKey  map[string]int
	all    []group
	key    []byte
}

type group struct {
	from, to bits
	ports    packets
}

func newGroups(t *table, size int) *groups {
	return &groups{table: t, ports: t.number(traffic.AllPorts()), size: size, byKey: map[string]int{}}
}

func (g *groups) add(p packets, from bits) {
	p = g.table.and(p, g.ports)
	g.column = addRegion(g.column, outcome{p, p}, from)
}

func (g *groups) endColumn(to int) {
	for _, r := range g.column {
		g.key = r.peers.appendKey(binary.AppendUvarint(g.key[:0], uint64(r.sure)))
		i, known := g.byKey[string(g.key)]
		if !known {
			i, g.byKey[string(g.key)], g.all = len(g.all), len(g.all), append(g.all, group{r.peers, newBits(g.size), r.sure})
		}
		g.all[i].to.set(to)
	}
	g.column = g.column[:0]
}

func (g *groups) connections(n *names) []Connection {
	var all []Connection
	for _, group := range g.all {
		c := Connection{n.of(group.from), n.of(group.to), g.table.sets[group.ports]}
		// A lone pod's traffic to itself never meets a policy.
		if len(c.From) != 1 || !slices.Equal(c.From, c.To) || !n.lonePod(group.to) {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b Connection) int {
		return cmp.Or(slices.Compare(a.To, b.To), slices.Compare(a.From, b.From), cmp.Compare(a.Ports.Key(), b.Ports.Key()))
	})
	return all
}

// names turns sets of peers into sorted names, using a workload's where all of its pods are in the set.
type names struct {
	peers  []*policy.Peer
	blocks []Block
	// workload numbers each inside peer's workload, in the order of their names.
	workload []int
	sorted   []string
	size     []int
	count    []int
}

// WorkloadNames gives each workload its "namespace/name", adding the kind where two would be the same.
func WorkloadNames(peers []*policy.Peer) map[kube.Ref]string {
	named, kinds := map[kube.Ref]string{}, map[string]int{}
	for _, p := range peers {
		if _, seen := named[p.Workload]; p.Pod != nil && !seen {
			named[p.Workload] = p.Workload.Namespace + "/" + p.Workload.Name
			kinds[named[p.Workload]]++
		}
	}
	for ref, name := range named {
		if kinds[name] > 1 {
			named[ref] = name + "[" + ref.Kind + "]"
		}
	}
	return named
}

func newNames(peers []*policy.Peer, blocks []Block) *names {
	n := &names{peers: peers, blocks: blocks, workload: make([]int, len(peers)-len(blocks))}
	named := WorkloadNames(peers)
	for _, name := range named {
		n.sorted = append(n.sorted, name)
	}
	slices.Sort(n.sorted)
	n.size, n.count = make([]int, len(named)), make([]int, len(named))
	for i := range n.workload {
		n.workload[i], _ = slices.BinarySearch(n.sorted, named[peers[i].Workload])
		n.size[n.workload[i]]++
	}
	return n
}

func (n *names) lonePod(set bits) bool {
	count := 0
	for i := range set.all() {
		if count++; count > 1 || n.peers[i].Pod == nil || n.peers[i].Pod.IsTemplate {
			return false
		}
	}
	return true
}

func (n *names) of(set bits) []string {
	var workloads []int
	var outside []netip.Prefix
	for i := range set.all() {
		if i >= len(n.workload) {
			outside = append(outside, n.blocks[i-len(n.workload)].Prefixes...)
		} else if n.count[n.workload[i]]++; n.count[n.workload[i]] == n.size[n.workload[i]] {
			workloads = append(workloads, n.workload[i])
		}
	}
	slices.Sort(workloads)
	found := make([]string, len(workloads))
	for i, w := range workloads {
		found[i], n.count[w] = n.sorted[w], 0
	}
	var partial []int
	for i := range set.all() {
		if i < len(n.workload) && n.count[n.workload[i]] > 0 {
			found, partial = append(found, n.peers[i].Name), append(partial, n.workload[i])
		}
	}
	for _, w := range partial {
		n.count[w] = 0
	}
	if len(partial) > 0 {
		slices.Sort(found)
	}
	if len(outside) > 0 {
		for _, r := range policy.NewNets(outside...).Ranges() {
			for _, prefix := range r.Prefixes() {
				found = append(found, prefix.String())
			}
		}
	}
	return found
}
