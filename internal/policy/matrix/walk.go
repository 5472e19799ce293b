package matrix

import (
	"encoding/binary"
	"slices"

	"fairway/internal/policy"
)

// state is how far the packets of some peers have got in a walk. A packet that meets a doubtful
// rule is in several of the sets at once.
type state struct{ undecided, passed, mayAllow, mayDeny packets }

// cell is the peers that are in one state.
type cell struct {
	state
	peers bits
}

// term is a part of a rule: these packets, with these peers.
type term struct {
	peers   bits
	packets packets
	sure    bool
}

// progress is a walk after some policies, for all peers at once. Pods whose policies start alike share it.
type progress struct {
	cells []cell
	next  map[string]*progress
	done  *walk
}

// outcome is the packets that surely get through, and those that may. The second holds the first.
type outcome struct{ sure, possible packets }

// region is the peers that have one outcome.
type region struct {
	outcome
	peers bits
}

// walk is a finished walk. Peers to which nothing can get through are in no region.
type walk struct{ regions []region }

// walker takes pods through their policies in one direction.
type walker struct {
	*index
	table     *table
	direction policy.Direction
	// governing lists the policies of each pod in order, by their place in all.
	all       []*policy.Policy
	governing [][]int32
	sides     map[*policy.Rule]match
	terms     map[*policy.Rule][]term
	start     *progress
	walks     map[string]*walk
	// onNode holds the host-network peers of each node.
	onNode map[string]bits
}

func newWalker(x *index, t *table, d policy.Direction) *walker {
	w := &walker{
		index: x, table: t, direction: d, all: x.cluster.Policies(), governing: make([][]int32, len(x.peers)),
		sides: map[*policy.Rule]match{}, terms: map[*policy.Rule][]term{}, walks: map[string]*walk{}, onNode: map[string]bits{},
		start: &progress{cells: []cell{{state{undecided: everything}, x.everyone}}},
	}
	for n, p := range w.all {
		if p.Governs[d] {
			for i := range x.selected(p.Subject).all() {
				w.governing[i] = append(w.governing[i], int32(n))
			}
		}
	}
	for i, p := range x.peers {
		if d == policy.Ingress && p.Kind == policy.NodePeer && p.Node != "" {
			if w.onNode[p.Node] == nil {
				w.onNode[p.Node] = newBits(len(x.peers))
			}
			w.onNode[p.Node].set(i)
		}
	}
	return w
}

func (p *progress) then(key []byte, step func([]cell) []cell) *progress {
	next := p.next[string(key)]
	if next == nil {
		if next = (&progress{cells: step(p.cells)}); p.next == nil {
			p.next = map[string]*progress{}
		}
		p.next[string(key)] = next
	}
	return next
}

// walkOf is the walk of peer i. Pods that are treated alike get the very same one.
func (w *walker) walkOf(i int) *walk {
	self, at, policies := w.peers[i], w.start, w.governing[i]
	var key []byte
	for n, place := range policies {
		p := w.all[place]
		key = binary.AppendUvarint(append(key[:0], 'p'), uint64(place))
		for _, r := range p.Rules[w.direction] {
			own, packets := w.ownPart(r, self)
			key = binary.AppendUvarint(append(key, byte(own)), uint64(packets))
		}
		at = at.then(key, func(cells []cell) []cell {
			for _, r := range p.Rules[w.direction] {
				cells = w.apply(cells, r.Action, w.termsOf(r, self))
			}
			return cells
		})
		if n+1 == len(policies) || w.all[policies[n+1]].Tier != p.Tier {
			at = at.then([]byte("end"), func(cells []cell) []cell { return w.endTier(cells, p.Tier) })
		}
	}
	if local := w.onNode[self.Node]; local != nil && len(policies) > 0 {
		at = at.then([]byte("node "+self.Node), func(cells []cell) []cell {
			next := []cell{{state{mayAllow: everything}, local}}
			for _, c := range cells {
				next = append(next, cell{c.state, c.peers.minus(local)})
			}
			return next
		})
	}
	if w.cluster.IsPolicedHost(self) {
		at = at.then([]byte("host"), func([]cell) []cell {
			return []cell{{state{mayAllow: everything}, w.pods}, {state{mayAllow: everything, mayDeny: everything}, w.everyone.minus(w.pods)}}
		})
	}
	if at.done == nil {
		at.done = w.finish(at.cells)
	}
	return at.done
}

// ownPart is all that a rule's effect can depend on in the pod that it governs.
func (w *walker) ownPart(r *policy.Rule, self *policy.Peer) (policy.Truth, packets) {
	if w.direction == policy.Egress {
		return w.cluster.Matches(&r.Source, self, w.family), nothing
	}
	own := w.cluster.Matches(&r.Destination, self, w.family)
	if r.DependsOnDestination() {
		return own, w.table.number(w.cluster.Packets(r, self, w.family))
	}
	return own, nothing
}

func (w *walker) termsOf(r *policy.Rule, self *policy.Peer) []term {
	own, _ := w.ownPart(r, self)
	if own = min(own, r.Certainty(w.family)); own == policy.No || r.Action == policy.Log {
		return nil
	}
	others, known := w.sides[r]
	if !known {
		others = w.side(r.Peer(w.direction))
		w.sides[r] = others
	}
	var whole []term
	if w.direction == policy.Egress && r.DependsOnDestination() {
		whole = w.byDestination(r, others.possible)
	} else {
		whole = []term{{peers: others.possible, packets: w.table.number(w.cluster.Packets(r, self, w.family))}}
	}
	var terms []term
	for _, t := range whole {
		doubtful := t.peers
		if own == policy.Yes {
			doubtful = t.peers.minus(others.sure)
			terms = append(terms, term{t.peers.minus(doubtful), t.packets, true})
		}
		terms = append(terms, term{doubtful, t.packets, false})
	}
	return terms
}

// byDestination sorts peers by the packets that a rule with named ports or a Service matches for them.
func (w *walker) byDestination(r *policy.Rule, peers bits) []term {
	terms, known := w.terms[r]
	if known {
		return terms
	}
	place := map[packets]int{}
	for i := range peers.all() {
		packets := w.table.number(w.cluster.Packets(r, w.peers[i], w.family))
		if _, seen := place[packets]; !seen {
			place[packets], terms = len(terms), append(terms, term{peers: newBits(len(w.peers)), packets: packets})
		}
		terms[place[packets]].peers.set(i)
	}
	w.terms[r] = terms
	return terms
}

func (w *walker) apply(cells []cell, action policy.Action, terms []term) []cell {
	for _, t := range terms {
		var next []cell
		changed := false
		for _, c := range cells {
			hit := w.table.and(c.undecided, t.packets)
			if hit != nothing && c.peers.meets(t.peers) {
				next = merge(next, cell{w.after(c.state, action, hit, t.sure), c.peers.and(t.peers)})
				c.peers, changed = c.peers.minus(t.peers), true
			}
			next = merge(next, c)
		}
		if changed {
			cells = next
		}
	}
	return cells
}

func merge(cells []cell, c cell) []cell {
	if c.peers == nil {
		return cells
	}
	if i := slices.IndexFunc(cells, func(o cell) bool { return o.state == c.state }); i >= 0 {
		cells[i].peers = cells[i].peers.or(c.peers)
		return cells
	}
	return append(cells, c)
}

func (w *walker) after(s state, action policy.Action, hit packets, sure bool) state {
	switch action {
	case policy.Allow:
		s.mayAllow = w.table.or(s.mayAllow, hit)
	case policy.Deny:
		s.mayDeny = w.table.or(s.mayDeny, hit)
	default:
		s.passed = w.table.or(s.passed, hit)
	}
	if sure {
		s.undecided = w.table.minus(s.undecided, hit)
	}
	return s
}

func (w *walker) endTier(cells []cell, tier *policy.Tier) []cell {
	var next []cell
	for _, c := range cells {
		if !tier.Passes {
			c.mayDeny, c.undecided = w.table.or(c.mayDeny, c.undecided), nothing
		}
		c.undecided, c.passed = w.table.or(c.undecided, c.passed), nothing
		next = merge(next, c)
	}
	return next
}

func (w *walker) finish(cells []cell) *walk {
	var regions []region
	for _, c := range cells {
		possible := w.table.or(c.mayAllow, c.undecided)
		regions = addRegion(regions, outcome{w.table.minus(possible, c.mayDeny), possible}, c.peers)
	}
	slices.SortFunc(regions, func(a, b region) int {
		return slices.Compare([]packets{a.sure, a.possible}, []packets{b.sure, b.possible})
	})
	var key []byte
	for _, r := range regions {
		key = r.peers.appendKey(binary.AppendUvarint(binary.AppendUvarint(key, uint64(r.sure)), uint64(r.possible)))
	}
	if w.walks[string(key)] == nil {
		w.walks[string(key)] = &walk{regions}
	}
	return w.walks[string(key)]
}

func addRegion(regions []region, o outcome, peers bits) []region {
	if o.possible == nothing || peers == nil {
		return regions
	}
	if i := slices.IndexFunc(regions, func(r region) bool { return r.outcome == o }); i >= 0 {
		regions[i].peers = regions[i].peers.or(peers)
		return regions
	}
	return append(regions, region{o, peers})
}
