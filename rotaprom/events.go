package rotaprom

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota/job"
)

// Events is a collector of what a node's runs and tasks do. Give its OnEvent to rota.Config.
type Events struct {
	lateness, duration           *prometheus.HistogramVec
	attempts, recovered, skipped *prometheus.CounterVec
	leaseLosses                  prometheus.Counter
	maxJobs                      int

	// mu guards labels and series.
	mu     sync.Mutex
	labels labels
	series map[string]*jobSeries
}

type jobSeries struct {
	lateness, duration prometheus.Observer
	attempts           map[job.Outcome]prometheus.Counter
	recovered, skipped prometheus.Counter
}

// NewEvents returns a collector that has seen nothing.
func NewEvents(options Options) *Events {
	histogram := func(name, help string) *prometheus.HistogramVec {
		buckets := []float64{.001, .005, .025, .1, .5, 1, 5, 15, 60, 300, 900, 3600, 14400}
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{jobLabel})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{jobLabel}, labels...))
	}
	return &Events{
		lateness:  histogram("rota_run_lateness_seconds", "Delay from the scheduled time of a run or task to its first start."),
		duration:  histogram("rota_attempt_duration_seconds", "How long attempts took."),
		attempts:  counter("rota_attempts_total", "Attempts that have ended.", "outcome"),
		recovered: counter("rota_recovered_attempts_total", "Attempts at a run that may have started before."),
		skipped:   counter("rota_skipped_fires_total", "Scheduled times that got no run of their own."),
		leaseLosses: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "rota_node_lease_losses_total", Help: "Times that the node lost its lease, and cancelled its runs.",
		}),
		maxJobs: options.withDefaults().MaxJobs, labels: labels{}, series: map[string]*jobSeries{},
	}
}

// OnEvent counts an event. It is safe for concurrent use.
func (e *Events) OnEvent(event job.Event) {
	if event.Kind == job.LeaseLost {
		e.leaseLosses.Inc()
		return
	}
	switch run, series := &event.Run, e.seriesOf(event.Run.Job); {
	case event.Kind == job.Started && run.Recovered:
		series.recovered.Inc()
	case event.Kind == job.Started && run.Attempt == 1 && run.Cause == job.Scheduled:
		series.lateness.Observe(max(0, event.At.Sub(run.ScheduledAt).Seconds()))
	case event.Kind == job.Ended:
		series.duration.Observe(event.Took.Seconds())
		if attempts, ok := series.attempts[event.Outcome]; ok {
			attempts.Inc()
		}
	case event.Kind == job.Skipped:
		series.skipped.Add(float64(event.Fires))
	}
}

// seriesOf starts a job's series at zero, usually when the node acquires a shard. Prometheus would
// not see an increase in a series that began at 1.
func (e *Events) seriesOf(name string) *jobSeries {
	e.mu.Lock()
	defer e.mu.Unlock()
	label := e.labels.of(name, e.maxJobs)
	series := e.series[label]
	if series == nil {
		series = &jobSeries{
			lateness: e.lateness.WithLabelValues(label), duration: e.duration.WithLabelValues(label),
			recovered: e.recovered.WithLabelValues(label), skipped: e.skipped.WithLabelValues(label),
			attempts: map[job.Outcome]prometheus.Counter{},
		}
		for _, outcome := range []job.Outcome{job.Succeeded, job.Retrying, job.Interrupted, job.Failed, job.Lost} {
			series.attempts[outcome] = e.attempts.WithLabelValues(label, string(outcome))
		}
		e.series[label] = series
	}
	return series
}

func (e *Events) parts() []prometheus.Collector {
	return []prometheus.Collector{e.lateness, e.duration, e.attempts, e.recovered, e.skipped, e.leaseLosses}
}

// Describe implements prometheus.Collector.
func (e *Events) Describe(out chan<- *prometheus.Desc) {
	for _, part := range e.parts() {
		part.Describe(out)
	}
}

// Collect implements prometheus.Collector.
func (e *Events) Collect(out chan<- prometheus.Metric) {
	for _, part := range e.parts() {
		part.Collect(out)
	}
}
