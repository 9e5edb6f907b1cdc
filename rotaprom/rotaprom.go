// Package rotaprom exports Rota's metrics to Prometheus.
//
// [Events] and [Health] describe one node, and never call etcd. [Cluster] reads etcd through a
// rota.Client, so run it in a separate process from the nodes, where it still reports when they are
// all down.
//
// The number of series is bounded. No label holds a shard, node, run or task, and jobs
// past Options.MaxJobs share one label. rules.yaml, beside this file, has alert rules.
package rotaprom

import (
	"cmp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// jobLabel is not "job", which Prometheus gives to every target.
const jobLabel = "rota_job"

// OtherJobs is the rota_job label of the jobs past Options.MaxJobs.
const OtherJobs = "(other)"

// Options set up a collector. A field that is not positive takes its default.
type Options struct {
	// MaxJobs is how many jobs and queues get a label of their own: the first that are seen. Default 100.
	MaxJobs int
	// MaxAge is how long Cluster answers from one read of etcd, whether it succeeded or failed.
	// Default 15 s.
	MaxAge time.Duration
	// Timeout bounds that read. Keep it under Prometheus's scrape timeout. Default 5 s.
	Timeout time.Duration
}

func (o Options) withDefaults() Options {
	return Options{
		MaxJobs: cmp.Or(max(o.MaxJobs, 0), 100),
		MaxAge:  cmp.Or(max(o.MaxAge, 0), 15*time.Second),
		Timeout: cmp.Or(max(o.Timeout, 0), 5*time.Second),
	}
}

// labels holds the jobs that have a label of their own.
type labels map[string]bool

func (l labels) of(name string, most int) string {
	if !l[name] && len(l) >= most {
		return OtherJobs
	}
	l[name] = true
	// One label that is not UTF-8 would fail the whole scrape.
	return strings.ToValidUTF8(name, "\uFFFD")
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return metric
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
