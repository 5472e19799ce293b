// Package checks lists every check, in the order that breaks ties between findings.
package checks

import (
	"embed"
	"slices"

	"fairway/internal/check"
	"fairway/internal/checks/container"
	"fairway/internal/checks/exposure"
	"fairway/internal/checks/health"
	"fairway/internal/checks/loading"
	"fairway/internal/checks/network"
	"fairway/internal/checks/traffic"
	"fairway/internal/model"
)

//go:embed pages
var pages embed.FS

// HostsDisagree is reported by the comparison of several hosts, and not by a check of one site.
const HostsDisagree = "config-hosts-disagree"

// All returns the checks, from what stops HAProxy altogether to what only reports a symptom.
func All() []check.Check {
	// The runner itself makes these findings. The entry gives them a page.
	silences := check.Check{ID: check.SilenceCheck, Run: func(*model.Site) []check.Finding { return nil }}
	hosts := check.Check{ID: HostsDisagree, Run: silences.Run}
	return forServe(slices.Concat(container.Causes(), loading.All(), traffic.Path(), health.Causes(), traffic.Limits(), health.States(), container.Strains(),
		network.All(), exposure.All(), traffic.Unexplained(), check.WithPages(pages, hosts, silences)))
}
