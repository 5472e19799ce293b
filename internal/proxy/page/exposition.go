package page

import (
	"fmt"
	"strings"
)

// exposition writes Prometheus's text format. A library would cost the balancer resident memory.
type exposition struct {
	out []byte
	// header is the current family's, until its first sample is written.
	name, header string
}

// family starts a metric. A name that ends in _total is a counter, and any other a gauge.
func (e *exposition) family(name, help string) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	e.name, e.header = name, fmt.Sprintf("# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

// sample adds a series, unless it has no value.
func (e *exposition) sample(value string, labels ...string) {
	if value == "" {
		return
	}
	e.out = append(append(e.out, e.header...), e.name...)
	e.header = ""
	if len(labels) > 0 {
		e.out = append(e.out, "{"+strings.Join(labels, ",")+"}"...)
	}
	e.out = append(e.out, " "+value+"\n"...)
}

// single is a family with one series.
func (e *exposition) single(name, help, value string, labels ...string) {
	e.family(name, help)
	e.sample(value, labels...)
}

func label(name, value string) string {
	value = strings.ReplaceAll(strings.ToValidUTF8(value, "\ufffd"), `\`, `\\`)
	value = strings.ReplaceAll(strings.ReplaceAll(value, `"`, `\"`), "\n", `\n`)
	return name + `="` + value + `"`
}

func whole[N ~int | ~int64 | ~uint64](n N) string { return fmt.Sprintf("%d", n) }

func flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}
