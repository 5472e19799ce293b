package spec

import (
	"testing"

	"fairway/internal/haproxy/config"
	"fairway/internal/haproxy/syntax"
	"fairway/internal/source"
)

func load(text string) *config.Config {
	doc := syntax.Parse(source.NewFile("haproxy.cfg", text).Whole())
	return config.Load([]*syntax.Document{doc}, config.Environment{Complete: true})
}

func mustCompile(t testing.TB, text string, only ...string) *Spec {
	t.Helper()
	result := Compile(load(text), Options{Only: only})
	for _, n := range result.Refusals {
		t.Errorf("line %d is refused: %s", n.At.Line(), n.Message)
	}
	if result.Spec == nil {
		t.FailNow()
	}
	return result.Spec
}

func TestListenIsBothHalves(t *testing.T) {
	s := mustCompile(t, "global\n log stdout local0\n stats socket /run/a.sock\nlisten api\n bind :6443\n server a 127.0.0.1:1 check\nlisten stats\n mode http\n bind :9000\n stats enable\n")
	if len(s.Frontends) != 2 || len(s.Backends) != 1 || s.Frontends[0].Routes[0].Backend != "api" || s.Frontends[1].Page == nil {
		t.Errorf("got %+v", s)
	}
}
