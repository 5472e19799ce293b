// Package matrix decides all pairs of peers and all ports at once. It does on sets what
// policy.Cluster.Walk does on one packet, and a property test holds the two together.
package matrix

import (
	"slices"

	"fairway/internal/policy"
	"fairway/internal/policy/traffic"
)

// Matrix is who reaches whom, among some peers. It is for one goroutine at a time.
type Matrix struct {
	table *table
	// admitted is the ingress walk of each peer.
	admitted [][]ending
	// sent holds all egress walks, by the word of their destinations, and senders the peers that have each.
	sent    [][]ending
	senders []senders
	// inside are the peers that are not outside addresses.
	inside bits
	// outgoing and reaching are reused from one column to the next.
	outgoing, reaching sorter
}

type senders struct {
	members []int
	// peers repeats the members of a large group, which is quicker to add as a whole.
	peers bits
}

// New prepares the matrix of these peers, which must all be on the family's network.
func New(c *policy.Cluster, peers []*policy.Peer, family policy.Family) *Matrix {
	return newMatrix(c, peers, family, newTable())
}

func newMatrix(c *policy.Cluster, peers []*policy.Peer, family policy.Family, t *table) *Matrix {
	x := newIndex(c, peers, family)
	m := &Matrix{
		table: t, admitted: make([][]ending, len(peers)), sent: make([][]ending, len(x.everyone)), inside: newBits(len(peers)),
		outgoing: newSorter(len(peers)), reaching: newSorter(len(peers)),
	}
	for i, p := range peers {
		if p.Pod != nil {
			m.inside.set(i)
		}
	}
	for members, endings := range newWalker(x, t, policy.Ingress).walks() {
		endings = slices.Clone(endings)
		for _, i := range members {
			m.admitted[i] = endings
		}
	}
	for members, endings := range newWalker(x, t, policy.Egress).walks() {
		for _, e := range endings {
			e.group = int32(len(m.senders))
			m.sent[e.word] = append(m.sent[e.word], e)
		}
		s := senders{members: members}
		if len(members) > len(m.inside) {
			s.peers = newBits(len(peers))
			for _, member := range members {
				s.peers.set(member)
			}
		}
		m.senders = append(m.senders, s)
	}
	return m
}

// column sorts the sources by what gets from them to one destination. The result is valid until the next.
func (m *Matrix) column(to int) []region {
	m.reaching.reset()
	wanted := make(bits, len(m.inside))
	for _, in := range m.admitted[to] {
		if wanted[in.word] |= in.peers; !m.inside.has(to) {
			wanted[in.word] &= m.inside[in.word]
		}
	}
	for _, out := range m.sentTo(to, wanted) {
		for _, in := range m.admitted[to] {
			peers := out.peers[in.word] & in.peers & wanted[in.word]
			if peers == 0 {
				continue
			}
			if both := (outcome{m.table.and(out.sure, in.sure), m.table.and(out.possible, in.possible)}); both.possible != nothing {
				m.reaching.with(both)[in.word] |= peers
			}
		}
	}
	return m.reaching.regions
}

// sentTo sorts at least the wanted sources by what their egress walk lets out to one destination.
func (m *Matrix) sentTo(to int, wanted bits) []region {
	m.outgoing.reset()
	bit := uint64(1) << (to % wordSize)
	for _, e := range m.sent[to/wordSize] {
		if e.peers&bit == 0 {
			continue
		}
		s := &m.senders[e.group]
		if s.peers != nil {
			m.outgoing.with(e.outcome).add(s.peers)
			continue
		}
		for _, member := range s.members {
			if wanted.has(member) {
				m.outgoing.with(e.outcome).set(member)
			}
		}
	}
	return m.outgoing.regions
}

// Reach is what gets from some sources to one destination.
type Reach struct {
	// From are indexes of peers.
	From             []int
	Allowed, Unknown traffic.Set
}

// Into lists what reaches the peer with this index. Sources that are not listed are denied everything.
// Two outside addresses are never paired.
func (m *Matrix) Into(to int) []Reach {
	var all []Reach
	for _, r := range m.column(to) {
		reach := Reach{Allowed: m.table.sets[r.sure], Unknown: m.table.sets[m.table.minus(r.possible, r.sure)]}
		for i := range r.peers.all() {
			reach.From = append(reach.From, i)
		}
		all = append(all, reach)
	}
	return all
}
