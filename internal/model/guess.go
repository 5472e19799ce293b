package model

import (
	"slices"
	"strings"

	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/logs"
)

// GuessAPI says, from a configuration alone, which backends look as if they hold Kubernetes API
// servers and which plainly do not. A backend that gives no hint is in neither list.
func GuessAPI(cfg *config.Config) (likely, ruledOut []*config.Proxy) {
	s := &Site{Config: cfg, Log: &logs.Timeline{}}
	j := &joiner{site: s, frontends: map[string]*Frontend{}, backends: map[string]*Backend{}}
	j.addProxies()
	j.route()
	isAPI := map[*Backend]bool{}
	for _, b := range s.Backends {
		if s.tellAPI(b) == "" {
			continue
		}
		isAPI[b] = true
		if b.LastResort != nil && !b.LastResort.markedNotAPI() {
			isAPI[b.LastResort] = true
		}
	}
	for _, b := range s.Backends {
		switch {
		case isAPI[b]:
			likely = append(likely, b.Proxy)
		case b.markedNotAPI() || b.servesSomethingElse():
			ruledOut = append(ruledOut, b.Proxy)
		}
	}
	return likely, ruledOut
}

func (b *Backend) markedNotAPI() bool {
	return b.Section.Header != nil && strings.Contains(b.Section.Header.Comment.Text(), markNotAPI)
}

func (b *Backend) servesSomethingElse() bool {
	name := squeeze(b.Name)
	return slices.ContainsFunc(otherWords, func(w string) bool { return strings.Contains(name, w) }) ||
		slices.ContainsFunc(b.Servers, func(s *Server) bool { return slices.Contains(otherPorts, s.Address.Port) })
}
