// Package network holds the checks of a cluster's policies and Services.
package network

import (
	"embed"
	"iter"
	"slices"

	"fairway/internal/check"
	"fairway/internal/model"
	"fairway/internal/policy"
)

//go:embed pages
var pages embed.FS

// The ids that other checks of this package refer to.
const (
	invalidID     = "policy-invalid"
	dnsID         = "dns-blocked"
	membersID     = "members-cut-off"
	unreachableID = "service-unreachable"
	onServiceID   = "rule-on-service"
	noMatchID     = "selector-matches-nothing"
	shadowedID    = "rule-shadowed"
	tieID         = "verdict-hangs-on-tie"
	sourcePortsID = "rule-tests-source-port"
	noNamespaceID = "rule-service-lacks-namespace"
)

// All are the checks of this package, in order of priority.
func All() []check.Check {
	withPods := []check.Need{check.Manifests, check.Pods}
	withFailures := []check.Need{check.Manifests, check.Pods, check.Failures}
	alone := []check.Need{check.Manifests}
	return check.WithPages(pages,
		define("policy-denies-connection", withFailures, deniedConnections,
			invalidID, onServiceID, dnsID, membersID, unreachableID, noMatchID, shadowedID, tieID, sourcePortsID, noNamespaceID),
		define(invalidID, alone, invalidPolicies),
		define(onServiceID, withPods, rulesOnServices, dnsID, unreachableID),
		define(dnsID, withPods, blockedDNS),
		define(membersID, withPods, membersCutOff),
		define("service-no-endpoints", withPods, servicesWithoutEndpoints),
		define(unreachableID, withPods, unreachableServices),
		define("failure-not-from-policy", withFailures, unexplainedFailures),
		define(sourcePortsID, alone, sourcePortRules),
		define(noNamespaceID, alone, servicesWithoutNamespace),
		define(shadowedID, alone, shadowedRules),
		define(tieID, withPods, ties),
		define(noMatchID, withPods, idleSelectors),
	)
}

func define(id string, needs []check.Need, run func(*model.Network) []check.Finding, explains ...string) check.Check {
	return check.Check{ID: id, Network: true, Needs: needs, Explains: explains, Settle: settle, Run: func(site *model.Site) []check.Finding {
		if !check.Manifests.Met(site) {
			return nil
		}
		return run(site.Network)
	}}
}

// directed is a rule with the walk that it belongs to.
type directed struct {
	*policy.Rule
	direction policy.Direction
}

func directions() [2]policy.Direction { return [2]policy.Direction{policy.Egress, policy.Ingress} }

// rulesOf yields the rules that are in force.
func rulesOf(policies ...*policy.Policy) iter.Seq[directed] {
	return func(yield func(directed) bool) {
		for _, p := range policies {
			for _, d := range directions() {
				for _, r := range p.Rules[d] {
					if !p.Assumed && p.Governs[d] && !yield(directed{r, d}) {
						return
					}
				}
			}
		}
	}
}

// groups keeps things together by a key, in the order in which the keys came.
type groups[T grouped] struct {
	keys    []string
	members map[string][]T
}

type grouped interface {
	model.Drop | *model.Attempt | seenDrop | *policy.Peer | closedService | cutOff | check.Finding
}

func (g *groups[T]) add(key string, member T) {
	if g.members == nil {
		g.members = map[string][]T{}
	}
	if g.members[key] == nil {
		g.keys = append(g.keys, key)
	}
	g.members[key] = append(g.members[key], member)
}

func (g *groups[T]) all() iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for _, key := range g.keys {
			if !yield(g.members[key]) {
				return
			}
		}
	}
}

// firstFew takes up to limit peers, one for each workload.
func firstFew(peers iter.Seq[*policy.Peer], limit int) []*policy.Peer {
	var few []*policy.Peer
	for p := range peers {
		if !slices.ContainsFunc(few, func(o *policy.Peer) bool { return p.Pod != nil && o.Workload == p.Workload }) {
			if few = append(few, p); len(few) == limit {
				break
			}
		}
	}
	return few
}
