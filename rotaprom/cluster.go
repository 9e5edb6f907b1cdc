package rotaprom

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota"
)

// Cluster returns a collector of a namespace's jobs and queues. A scrape reads etcd unless the last
// read is newer than Options.MaxAge. If a read fails, rota_cluster_up is 0 and the jobs' series are
// absent, so that old values are not mistaken for current ones.
func Cluster(client *rota.Client, options Options) prometheus.Collector {
	c := &cluster{client: client, options: options.withDefaults(), labels: labels{}}
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		d := prometheus.NewDesc(name, help, labels, prometheus.Labels{"rota_namespace": client.Namespace()})
		c.descs = append(c.descs, d)
		return d
	}
	c.up = desc("rota_cluster_up", "1 if the latest read of etcd succeeded.")
	c.readAt = desc("rota_cluster_read_timestamp_seconds", "Start time of the latest successful read of etcd, or 0 if there was none.")
	c.nodes = desc("rota_cluster_nodes", "Live nodes.")
	c.health = desc("rota_job_health", "1 for the health that the job or queue has, and 0 for the others.", jobLabel, "health")
	c.openWindows = desc("rota_job_open_windows", "Windows that failed, and have been neither rerun nor dismissed.", jobLabel)
	c.shards = desc("rota_job_shards", "Shards or partitions, by state.", jobLabel, "state")
	c.invalid = desc("rota_job_invalid", "1 if the job is corrupt or can never run.", jobLabel)
	c.blocked = desc("rota_job_blocked", "1 if a follow-up, a resize or a shard cannot continue without an operator.", jobLabel)
	c.overdue = desc("rota_job_overdue_shards", "Shards that should have started a run over 30 s ago.", jobLabel)
	c.failed = desc("rota_job_failed_shards", "Shards with an open window. For a broadcast, nodes whose latest run failed.", jobLabel)
	c.failures = desc("rota_job_failures", "Runs that have failed or were lost since the job's last resize.", jobLabel)
	c.lastSuccess = desc("rota_job_last_success_timestamp_seconds", "The earliest of the shards' last success times, or 0 if a shard has had no success.", jobLabel)
	c.tasks = desc("rota_queue_tasks", "Tasks, by state. Pending includes tasks that are not due yet.", jobLabel, "state")
	return c
}

type cluster struct {
	client  *rota.Client
	options Options

	descs                                                                   []*prometheus.Desc
	up, readAt, nodes, health, openWindows                                  *prometheus.Desc
	shards, invalid, blocked, overdue, failed, failures, lastSuccess, tasks *prometheus.Desc

	// mu guards the fields below. It is held during a read, so concurrent scrapes share one read.
	mu       sync.Mutex
	labels   labels
	cached   []prometheus.Metric
	expires  time.Time
	lastRead time.Time
}

func (c *cluster) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *cluster) Collect(out chan<- prometheus.Metric) {
	for _, metric := range c.current() {
		out <- metric
	}
}

func (c *cluster) current() []prometheus.Metric {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.expires) {
		return c.cached
	}
	began := c.client.Now()
	metrics, err := c.read()
	if err == nil {
		c.lastRead = began
	}
	c.cached = append(metrics, gauge(c.up, oneIf(err == nil)), gauge(c.readAt, unixSeconds(c.lastRead)))
	c.expires = time.Now().Add(c.options.MaxAge)
	return c.cached
}

func (c *cluster) read() ([]prometheus.Metric, error) {
	ctx, cancel := context.WithTimeout(context.Background(), c.options.Timeout)
	defer cancel()
	jobs, err := c.client.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err := c.client.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	sums, err := c.summarize(ctx, jobs)
	if err != nil {
		return nil, err
	}
	live := 0.0
	for _, node := range nodes {
		live += oneIf(node.Lease != "")
	}
	metrics := []prometheus.Metric{gauge(c.nodes, live)}
	for label, sum := range sums {
		metrics = c.appendSummary(metrics, label, sum)
	}
	return metrics, nil
}

// summarize sums the jobs by label. A job keeps its label until it is deleted.
func (c *cluster) summarize(ctx context.Context, jobs []rota.JobStatus) (map[string]*summary, error) {
	present := make(map[string]bool, len(jobs))
	for i := range jobs {
		present[jobs[i].Spec.Name] = true
	}
	maps.DeleteFunc(c.labels, func(name string, _ bool) bool { return !present[name] })

	sums := map[string]*summary{}
	for i := range jobs {
		j := &jobs[i]
		label := c.labels.of(j.Spec.Name, c.options.MaxJobs)
		if sums[label] == nil {
			sums[label] = &summary{states: map[rota.ShardState]float64{}, healths: map[rota.JobHealth]float64{}}
		}
		sums[label].addJob(j)
		if j.Queue {
			tasks, err := c.client.CountTasks(ctx, j.Spec.Name)
			if err != nil && !errors.Is(err, rota.ErrNotFound) {
				return nil, err
			}
			sums[label].addTasks(tasks)
		}
	}
	return sums, nil
}
