package report

import (
	"slices"
	"time"
)

// Join makes one report of several, which it leaves unchanged.
func Join(reports ...*Report) *Report {
	all := &Report{Schema: Schema}
	for _, r := range reports {
		all.AddPictures(r.Pictures, len(r.Findings), r.Time)
		all.Findings, all.Silenced = append(all.Findings, r.Findings...), append(all.Silenced, r.Silenced...)
		all.APIBackends, all.Inputs, all.Notes = append(all.APIBackends, r.APIBackends...), append(all.Inputs, r.Inputs...), append(all.Notes, r.Notes...)
		all.Omitted = append(all.Omitted, r.Omitted...)
		all.AddNotChecked(r.NotChecked)
	}
	all.SortFindings()
	return all
}

// AddNotChecked appends those that the report does not have yet.
func (r *Report) AddNotChecked(more []NotChecked) {
	seen := map[NotChecked]bool{}
	r.NotChecked = slices.DeleteFunc(append(r.NotChecked, more...), func(n NotChecked) bool {
		repeat := seen[n]
		seen[n] = true
		return repeat
	})
}

// AddPictures takes the pictures of a report whose findings are about to be appended.
func (r *Report) AddPictures(pictures []Picture, findings int, gathered time.Time) {
	places := make([]int, findings)
	for i := range places {
		places[i] = len(r.Findings) + i
	}
	for _, p := range pictures {
		r.Pictures = append(r.Pictures, p.renumbered(places))
	}
	r.Time = later(r.Time, gathered)
}

// SortFindings puts the most severe first, and keeps the pictures pointing at the right ones.
func (r *Report) SortFindings() {
	rank := func(i int) int { return slices.Index([]string{"info", "warning", "error"}, r.Findings[i].Severity) }
	order, places := make([]int, len(r.Findings)), make([]int, len(r.Findings))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return rank(b) - rank(a) })
	sorted := make([]Finding, len(order))
	for place, i := range order {
		places[i], sorted[place] = place, r.Findings[i]
	}
	r.Findings = sorted
	for i, p := range r.Pictures {
		r.Pictures[i] = p.renumbered(places)
	}
}
