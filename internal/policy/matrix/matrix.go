// Package matrix decides all pairs of peers and all ports at once. It does on sets what
// policy.Cluster.Walk does on one packet, and a property test holds the two together.
package matrix

import (
	"fairway/internal/policy"
	"fairway/internal/policy/traffic"
)

// Matrix is who reaches whom, among some peers.
type Matrix struct {
	table   *table
	ingress *walker
	// senders groups the peers that have the same egress walk.
	senders []senders
	// inside are the peers that are not outside addresses.
	inside bits
}

type senders struct {
	*walk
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
	m := &Matrix{table: t, ingress: newWalker(x, t, policy.Ingress), inside: newBits(len(peers))}
	egress, place := newWalker(x, t, policy.Egress), map[*walk]int{}
	for i, p := range peers {
		w := egress.walkOf(i)
		if _, seen := place[w]; !seen {
			place[w], m.senders = len(m.senders), append(m.senders, senders{walk: w})
		}
		if m.senders[place[w]].members = append(m.senders[place[w]].members, i); p.Pod != nil {
			m.inside.set(i)
		}
	}
	for i := range m.senders {
		if s := &m.senders[i]; len(s.members) > len(m.inside) {
			s.peers = newBits(len(peers))
			for _, member := range s.members {
				s.peers.set(member)
			}
		}
	}
	return m
}

// column sorts the sources by what gets from them to one destination.
func (m *Matrix) column(to int) []region {
	admitted := m.ingress.walkOf(to).regions
	if len(admitted) == 0 {
		return nil
	}
	var column []region
	for _, out := range m.sentTo(to) {
		if !m.inside.has(to) {
			out.peers = out.peers.and(m.inside)
		}
		for _, in := range admitted {
			if both := (outcome{m.table.and(out.sure, in.sure), m.table.and(out.possible, in.possible)}); both.possible != nothing {
				column = addRegion(column, both, out.peers.and(in.peers))
			}
		}
	}
	return column
}

// sentTo sorts the sources by what their egress walk lets out to one destination.
func (m *Matrix) sentTo(to int) []region {
	var sent []region
	last := 0
	for i := range m.senders {
		s := &m.senders[i]
		for _, r := range s.regions {
			if !r.peers.has(to) {
				continue
			}
			if last == len(sent) || sent[last].outcome != r.outcome {
				for last = 0; last < len(sent) && sent[last].outcome != r.outcome; {
					last++
				}
			}
			if last == len(sent) {
				sent = append(sent, region{r.outcome, make(bits, len(m.inside))})
			}
			if sent[last].peers.add(s.peers); s.peers == nil {
				for _, member := range s.members {
					sent[last].peers.set(member)
				}
			}
			break
		}
	}
	return sent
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
