package watch

import (
	"maps"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// collector hands Prometheus what the latest rounds found. A scrape never causes a probe.
type collector struct {
	watcher   *Watcher
	catalogue []description
	descs     []*prometheus.Desc
}

func newCollector(w *Watcher) *collector {
	c := &collector{watcher: w, catalogue: catalogue()}
	for _, d := range c.catalogue {
		c.descs = append(c.descs, prometheus.NewDesc(d.name, d.help, strings.Fields(d.labels), nil))
	}
	return c
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for s, t := range c.watcher.snapshot() {
		d, desc := c.catalogue[s.metric], c.descs[s.metric]
		switch labels := s.labels[:len(strings.Fields(d.labels))]; d.kind {
		case histogram:
			out <- prometheus.MustNewConstHistogram(desc, t.count, t.sum, t.upTo, labels...)
		case counter:
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, t.sum, labels...)
		case gauge:
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, t.sum, labels...)
		}
	}
}

// snapshot has each series once, even where a faulty configuration gives two servers one name.
func (w *Watcher) snapshot() map[series]total {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	all := map[series]total{}
	set := func(m metric, value float64, labels ...string) {
		s := series{metric: m}
		copy(s.labels[:], labels)
		all[s] = total{sum: value}
	}
	set(buildInfo, 1, label(w.Version))
	for _, f := range w.feeds {
		set(roundInterval, f.Interval.Seconds(), f.Name)
		set(roundsTotal, float64(f.good), f.Name, "ok")
		set(roundsTotal, float64(f.failed), f.Name, "failed")
		if f.good+f.failed > 0 {
			set(sourceUp, truth(f.problem == ""), f.Name)
			set(roundSeconds, f.took.Seconds(), f.Name)
		}
		if f.good > 0 {
			set(lastSuccess, float64(f.worked.UnixMilli())/1000, f.Name)
			set(logReadBytes, float64(f.logBytes), f.Name)
			set(seriesDropped, float64(f.dropped), f.Name)
		}
		if f.report != nil {
			set(inputsUnread, float64(f.report.Unread()), f.Name)
			set(checksSkipped, float64(len(f.report.NotChecked)), f.Name)
		}
		for _, s := range f.gauges {
			all[s.series] = total{sum: s.value}
		}
		for s, t := range f.totals.bySeries {
			all[s] = total{t.sum, t.count, maps.Clone(t.upTo)}
		}
	}
	for _, f := range w.feeds {
		for _, c := range f.alarms.raised() {
			all[c.sample.series] = total{sum: all[c.sample.series].sum + c.sample.value}
		}
	}
	return all
}
