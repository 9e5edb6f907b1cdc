package rotaprom

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // These tests mostly wait.
	os.Exit(m.Run())
}

// scrape returns values by "name label-value ...". A histogram gives its _count and _sum.
func scrape(t *testing.T, collectors ...prometheus.Collector) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.Metric {
			name, labels := family.GetName(), ""
			for _, label := range metric.Label {
				if label.GetName() != "rota_namespace" {
					labels += " " + label.GetValue()
				}
			}
			if h := metric.Histogram; h != nil {
				values[name+"_count"+labels], values[name+"_sum"+labels] = float64(h.GetSampleCount()), h.GetSampleSum()
			} else {
				values[name+labels] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			}
		}
	}
	return values
}

var start = time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC)

// busyCluster has run a job of which one shard fails, and holds a failed and a pending task.
func busyCluster(t *testing.T) (*rotatest.Cluster, *Events) {
	t.Parallel()
	events := NewEvents(Options{})
	handler := func(_ context.Context, run job.Run) error {
		if run.Shard == 1 || run.TaskID != "" {
			return errors.New("declined")
		}
		return nil
	}
	cluster := rotatest.Options{Time: start, Config: func(c *rota.Config) { c.OnEvent = events.OnEvent }}.Start(t, 1, func(n *rota.Node) error {
		return errors.Join(
			n.Register(job.Spec{Name: "settle", Schedule: "0 0 * * * ?", Shards: 2}, handler),
			n.Register(job.Spec{Name: "tidy", Schedule: "0 0 * * * ?"}, handler),
			n.RegisterQueue(job.Queue{Name: "mail", Partitions: 1, Retries: job.NoRetries}, handler))
	})
	require.NoError(t, cluster.Client.PutTasks(t.Context(), "mail", []job.Task{{ID: "now", At: start}, {ID: "later", At: start.AddDate(1, 0, 0)}}))
	cluster.Advance(40 * time.Minute)
	cluster.WaitEnded(4)
	return cluster, events
}

func TestANodesMetrics(t *testing.T) {
	cluster, events := busyCluster(t)
	node := cluster.Nodes()[0]
	cluster.WaitUntil("the events are in", func() bool {
		got := scrape(t, events)
		return got["rota_attempts_total failed settle"]+got["rota_attempts_total succeeded settle"]+got["rota_attempts_total failed mail"] == 3
	})
	got := scrape(t, events, Health(node.Node))
	require.Subset(t, got, map[string]float64{
		"rota_attempts_total failed settle": 1, "rota_attempts_total retrying settle": 0, "rota_attempt_duration_seconds_count settle": 2,
		"rota_run_lateness_seconds_count settle": 2, "rota_node_shards": 4, "rota_node_leader": 1, "rota_node_lease_losses_total": 0,
	})
	require.InDelta(t, 2*600, got["rota_run_lateness_seconds_sum settle"], 120)
	node.ExpireLease()
	cluster.WaitUntil("the loss is counted", func() bool { return scrape(t, events)["rota_node_lease_losses_total"] == 1 })
}

func TestWriteAndLeaseHealth(t *testing.T) {
	t.Parallel()
	c := clustertest.On(t, etcdtest.New(t, 1))
	node := c.NewNode("a", func(c *rota.Config) { c.LeaseTTL = 3 * time.Second }).With(job.Spec{Name: "tick", Schedule: "@every 100ms"}, nil).Launch()
	link := node.Link
	await := func(name string, value float64) {
		c.Until(fmt.Sprint(name, " is ", value), func() bool { return scrape(t, Health(node.Node))[name] == value })
	}
	await("rota_node_shards", 1)
	await("rota_node_healthy", 1)
	await("rota_node_lease_held", 1)
	link.OnTxn(func(ctx context.Context, _ *etcdserverpb.TxnRequest, _ func(context.Context) error) error {
		return etcdtest.Hang(ctx)
	})
	await("rota_node_writes_failing", 1)
	await("rota_node_healthy", 0)
	link.OnTxn(nil)
	await("rota_node_writes_failing", 0)
	link.Cut(true)
	await("rota_node_lease_held", 0)
	link.Cut(false)
	require.NoError(t, node.Stop())
}

func TestTheClustersMetricsWithEveryWorkerDown(t *testing.T) {
	cluster, _ := busyCluster(t)
	cluster.Nodes()[0].Stop()
	cluster.Advance(time.Hour)
	client := cluster.Client
	got := scrape(t, Cluster(client, Options{Timeout: time.Minute}))
	require.Subset(t, got, map[string]float64{
		"rota_cluster_up": 1, "rota_cluster_nodes": 0, "rota_job_shards settle no node": 2, "rota_job_shards settle parked": 0,
		"rota_job_overdue_shards settle": 2, "rota_job_failed_shards settle": 1, "rota_job_failures settle": 1,
		"rota_job_last_success_timestamp_seconds settle": 0, "rota_queue_tasks mail failed": 1, "rota_queue_tasks mail pending": 1,
	})
	require.InDelta(t, start.Add(40*time.Minute).Unix(), got["rota_job_last_success_timestamp_seconds tidy"], 60)

	few := Cluster(client, Options{MaxJobs: 1, MaxAge: time.Nanosecond, Timeout: time.Minute})
	require.Subset(t, scrape(t, few), map[string]float64{"rota_queue_tasks mail failed": 1, "rota_job_overdue_shards (other)": 3})
	cluster.AddWith(nil, nil)
	require.NoError(t, client.DeleteJob(t.Context(), "mail"))
	require.Subset(t, scrape(t, few), map[string]float64{"rota_job_overdue_shards settle": 2, "rota_job_overdue_shards (other)": 1})
}

func TestABlockedFollowUpShows(t *testing.T) {
	t.Parallel()
	decline := func(context.Context, job.Run) error { return errors.New("declined") }
	cluster := rotatest.Options{Time: start}.Start(t, 1, func(n *rota.Node) error {
		return errors.Join(
			n.Register(job.Spec{Name: "settle", Schedule: "@hourly"}, decline),
			n.Register(job.Spec{Name: "report", After: []string{"settle"}}, decline))
	})
	collector := Cluster(cluster.Client, Options{MaxAge: time.Nanosecond, Timeout: time.Minute})
	require.Subset(t, scrape(t, collector), map[string]float64{"rota_job_blocked report": 0})
	cluster.Advance(40 * time.Minute)
	cluster.WaitUntil("the report is blocked", func() bool { return scrape(t, collector)["rota_job_blocked report"] == 1 })
	require.Subset(t, scrape(t, collector), map[string]float64{"rota_job_blocked settle": 0})
}

func TestScrapesShareAReadAndAFailedOneShowsNothingOld(t *testing.T) {
	busy, _ := busyCluster(t)
	var link etcdtest.Link
	client, err := rota.NewClient(etcdtest.Client(t, []string{busy.Endpoint}, link.Options()...), "")
	require.NoError(t, err)
	collector := Cluster(client, Options{MaxAge: time.Hour, Timeout: time.Minute}).(*cluster)
	fresh, calls := scrape(t, collector), link.Calls.Load()
	require.Equal(t, fresh, scrape(t, collector))
	require.Equal(t, calls, link.Calls.Load())

	link.Cut(true)
	collector.expires, collector.options.Timeout = time.Now(), 20*time.Millisecond
	const readAt = "rota_cluster_read_timestamp_seconds"
	require.Equal(t, map[string]float64{"rota_cluster_up": 0, readAt: fresh[readAt]}, scrape(t, collector))
	link.Cut(false)
	collector.expires, collector.options.Timeout = time.Now(), time.Minute
	require.Len(t, scrape(t, collector), len(fresh))
}

func TestEventsOfManyJobsFold(t *testing.T) {
	events := NewEvents(Options{MaxJobs: 2})
	for i := range 1000 {
		run := job.Run{Job: fmt.Sprint("job-", i), Shard: i, ID: fmt.Sprint(i), TaskID: fmt.Sprint(i), Attempt: 1, Recovered: true}
		events.OnEvent(job.Event{Kind: job.Started, Run: run})
		events.OnEvent(job.Event{Kind: job.Skipped, Run: run, Fires: 2})
	}
	require.Equal(t, 3, testutil.CollectAndCount(events, "rota_skipped_fires_total"))
	require.Subset(t, scrape(t, events), map[string]float64{
		"rota_skipped_fires_total job-1": 2, "rota_skipped_fires_total (other)": 1996,
		"rota_recovered_attempts_total (other)": 998, "rota_run_lateness_seconds_count (other)": 0,
	})
}

func TestTheRulesAndTheManualNameMetricsThatExist(t *testing.T) {
	cluster, events := busyCluster(t)
	collectors := []prometheus.Collector{events, Health(cluster.Nodes()[0].Node), Cluster(cluster.Client, Options{Timeout: time.Minute})}
	for _, collector := range collectors {
		problems, err := testutil.CollectAndLint(collector)
		require.NoError(t, err)
		require.Empty(t, problems)
	}
	suffix := regexp.MustCompile(`_(bucket|count|sum)$`)
	names := func(text string) map[string]bool {
		found := map[string]bool{}
		for _, name := range regexp.MustCompile(`\brota_\w+`).FindAllString(text, -1) {
			if name != jobLabel && name != "rota_namespace" {
				found[suffix.ReplaceAllString(name, "")] = true
			}
		}
		return found
	}
	exported := names(strings.Join(slices.Collect(maps.Keys(scrape(t, collectors...))), " "))

	text, err := os.ReadFile("rules.yaml")
	require.NoError(t, err)
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &file))
	require.Len(t, file.Groups, 2)
	for _, rule := range slices.Concat(file.Groups[0].Rules, file.Groups[1].Rules) {
		require.NotEmpty(t, names(rule.Expr), rule.Alert)
		require.Subset(t, exported, names(rule.Expr), rule.Alert)
	}
	manual, err := os.ReadFile("../docs/monitoring.md")
	require.NoError(t, err)
	require.Equal(t, exported, names(string(manual)))
}
