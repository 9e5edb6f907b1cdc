package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/alert"
	"github.com/rota/rota/console"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotaprom"
)

// verdictCase is a job's health, with the reason and the alert that go with it.
type verdictCase struct {
	health rota.JobHealth
	reason rota.ReasonKind
	alert  alert.Kind
}

// verdictCases are by the name of the job or queue that stageCases brings into that state.
var verdictCases = map[string]verdictCase{
	"healthy":            {health: rota.JobOK},
	"dismissed":          {health: rota.JobOK},
	"superseded":         {health: rota.JobOK},
	"idle queue":         {health: rota.JobOK},
	"paused, no owner":   {rota.JobPaused, rota.ReasonPaused, ""},
	"then a success":     {rota.JobFailed, rota.ReasonOpenWindows, alert.Failed},
	"then a resize":      {rota.JobFailed, rota.ReasonOpenWindows, alert.Failed},
	"then another rerun": {rota.JobFailed, rota.ReasonOpenWindows, alert.Failed},
	"broadcast":          {rota.JobFailed, rota.ReasonLastRunFailed, alert.Failed},
	"failed tasks":       {rota.JobFailed, rota.ReasonFailedTasks, alert.FailedTasks},
	"recurring task":     {rota.JobFailed, rota.ReasonOpenWindows, alert.Failed},
	"hung workers":       {rota.JobOverdue, rota.ReasonOverdueTask, alert.Overdue},
	"hung, large queue":  {rota.JobOverdue, rota.ReasonOverdueTask, alert.Overdue},
	"task, no node":      {rota.JobOverdue, rota.ReasonOverdueTask, alert.Overdue},
	"timeout ignored":    {rota.JobStuck, rota.ReasonStuckTasks, alert.Stuck},
	"progress ahead":     {rota.JobBlocked, rota.ReasonProgressAhead, alert.Blocked},
	"resize held":        {rota.JobBlocked, rota.ReasonResizeBlocked, alert.Blocked},
	"fans out":           {health: rota.JobOK},
	"follow-up stopped":  {rota.JobBlocked, rota.ReasonFollowUpStopped, alert.Blocked},
	"follow-up given up": {rota.JobFailed, rota.ReasonOpenWindows, alert.Lost},
	"upstream failed":    {rota.JobBlocked, rota.ReasonUpstreamFailed, alert.Blocked},
}

func (d *operatorFixture) trigger(name, param string) {
	d.Helper()
	d.AwaitRequest(d.Trigger(d.Ctx, name, rota.Trigger{Param: &param}))
}

// failAsTold fails a first run whose parameter says so. One job fans out a task that fails.
func failAsTold(ctx context.Context, run job.Run) error {
	if run.Job == "fans out" {
		return job.FanOut(ctx, "failed tasks", job.Task{ID: "b", Param: "fail"})
	}
	if run.Param == "fail" && run.Cause != job.Rerun {
		return errors.New("declined")
	}
	return nil
}

// laterTasks are too many for a queue to be read whole.
func laterTasks() (tasks []job.Task) {
	for i := range 250 {
		tasks = append(tasks, job.Task{ID: fmt.Sprint("later-", i), At: time.Now().Add(24 * time.Hour)})
	}
	return tasks
}

func (d *operatorFixture) stageCases() {
	t, ctx := d.T, d.Ctx
	manual := func(name string) job.Spec { return job.Spec{Name: name, Schedule: "@manual"} }
	ahead, _ := nightly(t, "progress ahead", 1)
	d.node(rota.Config{}, nil, job.Spec{Name: "paused, no owner", Schedule: "@daily"}, job.Spec{Name: "task, no node"}, ahead,
		manual("healthy"), job.Spec{Name: "follow-up given up", After: []string{"healthy"}})()
	require.NoError(t, d.Pause(ctx, "paused, no owner", 0))
	_, err := d.Etcd.Put(ctx, "/rota/"+d.Namespace+"/shards/progress ahead/1/0",
		fmt.Sprintf(`{"state":"held","since":%q}`, time.Now().Add(time.Hour).UTC().Format(time.RFC3339)))
	require.NoError(t, err)

	started := make(chan struct{}, 16)
	d.runNode(rota.Config{}, func(n *clustertest.Node) error {
		hang := func(context.Context, job.Run) error {
			started <- struct{}{}
			<-ctx.Done()
			return nil
		}
		return errors.Join(
			n.RegisterQueue(job.Queue{Name: "hung workers", Partitions: 2, MaxPerNode: 1}, hang),
			n.RegisterQueue(job.Queue{Name: "hung, large queue", Partitions: 1, MaxPerNode: 1}, hang),
			n.RegisterQueue(job.Queue{Name: "timeout ignored", Partitions: 1, Timeout: time.Millisecond}, hang))
	})
	superseded, broadcast := manual("superseded"), manual("broadcast")
	superseded.Supersede, broadcast.Broadcast = true, true
	nightlyJob, _ := nightly(t, "then a success", 1)
	d.node(rota.Config{}, failAsTold, manual("healthy"), manual("dismissed"), superseded, broadcast, ahead, nightlyJob, manual("then a resize"),
		manual("then another rerun"), job.Spec{Name: "upstream failed", After: []string{"then a success"}},
		manual("fans out"), job.Spec{Name: "follow-up stopped", After: []string{"fans out"}}, manual("resize held"),
		job.Spec{Name: "failed tasks"}, job.Spec{Name: "recurring task"}, job.Spec{Name: "idle queue"})

	for _, name := range []string{"hung workers", "hung, large queue", "timeout ignored"} {
		d.untilShards(name, func(s rota.ShardStatus) bool { return s.Node != "" })
		require.NoError(t, d.PutTask(ctx, name, job.Task{ID: "hangs"}))
		<-started
	}
	for _, name := range []string{"hung, large queue", "idle queue"} {
		require.NoError(t, d.PutTasks(ctx, name, laterTasks()))
	}
	for _, name := range []string{"hung workers", "hung, large queue", "task, no node"} {
		require.NoError(t, d.PutTask(ctx, name, job.Task{ID: "overdue", At: time.Now().Add(-40 * time.Second)}))
	}
	require.NoError(t, d.PutTasks(ctx, "failed tasks", []job.Task{{ID: "a", Param: "fail"}}))
	require.NoError(t, d.PutTask(ctx, "recurring task", job.Task{ID: "a", Param: "fail", At: time.Now(), Schedule: "@yearly"}))

	for _, name := range []string{"dismissed", "superseded", "then a success", "then a resize", "then another rerun", "then another rerun"} {
		d.trigger(name, "fail")
	}
	for _, name := range []string{"healthy", "superseded", "then a success", "fans out"} {
		d.trigger(name, "")
	}
	_, err = d.Trigger(ctx, "broadcast", rota.Trigger{Param: new("fail")})
	require.NoError(t, err)
	_, err = d.Dismiss(ctx, "dismissed", rota.Dismissal{})
	require.NoError(t, err)
	d.AwaitRequest(d.Rerun(ctx, "then another rerun", rota.Rerun{}))
	require.NoError(t, d.Override(ctx, "then a resize", rota.Override{Shards: 2}))
	d.untilShards("then a resize", func(s rota.ShardStatus) bool { return s.Node != "" && s.Failures == 0 })
	require.NoError(t, d.Pause(ctx, "resize held", 0))
	require.NoError(t, d.Override(ctx, "resize held", rota.Override{Shards: 2}))

	var waiting rota.JobStatus
	d.Until("the follow-up with no node is released", func() bool {
		waiting, err = d.Job(ctx, "follow-up given up")
		return err == nil && len(waiting.Requests) == 1
	})
	require.NoError(t, d.CancelRequest(ctx, "follow-up given up", waiting.Requests[0].ID))
}

// recordedAlerts is an alert.Sender that keeps the kinds of alert by job.
type recordedAlerts struct {
	mu    sync.Mutex
	kinds map[string][]alert.Kind
}

func (h *recordedAlerts) Send(_ context.Context, m alert.Message) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range m.Alerts {
		for _, name := range append(a.Others, a.Job) {
			h.kinds[name] = append(h.kinds[name], a.Kind)
		}
	}
	return nil
}

// alertsOfANewMonitor starts a monitor after the events, and returns what it reports.
func (d *operatorFixture) alertsOfANewMonitor() map[string][]alert.Kind {
	heard := &recordedAlerts{kinds: map[string][]alert.Kind{}}
	ctx, stop := context.WithCancel(d.Ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- alert.Watch(ctx, d.Client, heard, alert.Config{Interval: 20 * time.Millisecond, Gap: time.Millisecond})
	}()
	d.Until("the conditions are reported", func() bool {
		heard.mu.Lock()
		defer heard.mu.Unlock()
		return len(heard.kinds["progress ahead"]) > 0
	})
	stop()
	require.NoError(d, <-ended)
	return heard.kinds
}

func (d *operatorFixture) healthMetrics() map[string]rota.JobHealth {
	registry := prometheus.NewRegistry()
	registry.MustRegister(rotaprom.Cluster(d.Client, rotaprom.Options{Timeout: time.Minute}))
	families, err := registry.Gather()
	require.NoError(d, err)
	healths := map[string]rota.JobHealth{}
	for _, family := range families {
		for _, metric := range family.Metric {
			if family.GetName() == "rota_job_health" && metric.GetGauge().GetValue() == 1 {
				healths[metric.Label[1].GetValue()] += rota.JobHealth(metric.Label[0].GetValue())
			}
		}
	}
	return healths
}

// fromConsole reads a path of the HTTP API.
func fromConsole[T any](d *operatorFixture, path string) (reply T) {
	handler, err := console.New(d.Client, console.Anyone(console.Viewer))
	require.NoError(d, err)
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "http://localhost/api/v1"+path, nil))
	require.Equal(d, http.StatusOK, answer.Code, answer.Body.String())
	require.NoError(d, json.Unmarshal(answer.Body.Bytes(), &reply))
	return reply
}

func TestEveryInterfaceShowsTheSameHealth(t *testing.T) {
	d := newOperatorFixture(t)
	d.stageCases()
	for name, want := range verdictCases {
		d.Until(fmt.Sprintf("%q is %s", name, want.health), func() bool {
			j, err := d.Job(t.Context(), name)
			return err == nil && j.Health == want.health && (want.reason == "" || j.Reasons[0].Kind == want.reason)
		})
	}

	type listed struct {
		Name   string
		Health rota.JobHealth
		Looks  map[rota.JobHealth]int
	}
	inConsole := map[string]listed{}
	for _, j := range append(fromConsole[struct{ Jobs []listed }](d, "/jobs").Jobs, fromConsole[struct{ Queues []listed }](d, "/queues").Queues...) {
		inConsole[j.Name] = j
	}
	checks, err := d.Doctor(t.Context())
	require.NoError(t, err)
	var complaints []string
	for _, check := range checks {
		if check.Level != rota.LevelOK && check.Name != "declarations" {
			complaints = append(complaints, strings.Split(check.Text, "\n")...)
		}
	}
	metrics, alerts := d.healthMetrics(), d.alertsOfANewMonitor()

	jobs := decoded[[]rota.JobStatus](d, "jobs")
	require.Len(t, jobs, len(verdictCases))
	for _, j := range jobs {
		name := j.Spec.Name
		want := verdictCases[name]
		assert.Equal(t, want.health, j.Health, "rota jobs: %s", name)
		assert.Equal(t, want.health, inConsole[name].Health, "console: %s", name)
		assert.Equal(t, want.health, metrics[name], "metrics: %s", name)

		why, err := d.Why(t.Context(), name, rota.Question{})
		require.NoError(t, err)
		assert.Equal(t, want.health, why.Health, "why: %s", name)
		troubled := slices.ContainsFunc(append(why.Findings, why.Notes...), func(f rota.Finding) bool {
			return f.Verdict == rota.VerdictFailed || f.Verdict == rota.VerdictBlocked
		})
		assert.Equal(t, want.health != rota.JobOK, troubled, "why: %s: %+v", name, why)

		about := slices.DeleteFunc(slices.Clone(complaints), func(line string) bool { return !strings.HasPrefix(line, fmt.Sprintf("%q", name)) })
		if want.alert == "" {
			assert.Empty(t, about, "doctor: %s", name)
			assert.Empty(t, alerts[name], "alerts: %s", name)
		} else {
			assert.Contains(t, strings.Join(about, "\n"), fmt.Sprintf(": %s: ", want.health), "doctor: %s", name)
			assert.Equal(t, []alert.Kind{want.alert}, alerts[name], "alerts: %s", name)
		}
		if name == "paused, no owner" {
			assert.Equal(t, []string{"paused", "paused"}, []string{string(j.Shards[0].State), string(j.Shards[0].Health)})
			assert.Equal(t, map[rota.JobHealth]int{rota.JobPaused: 1}, inConsole[name].Looks)
		}
	}
	assert.Regexp(t, `Health: failed\n\nFAILED\n  2 tasks out of retries. The first is "a": declined`, d.rota("why", "failed tasks"))
}

func TestDrainWaitsForATaskThatHasJustStarted(t *testing.T) {
	d := newOperatorFixture(t)
	started, release := make(chan struct{}), make(chan struct{})
	d.node(rota.Config{NodeID: "billing-1"}, func(context.Context, job.Run) error {
		started <- struct{}{}
		<-release
		return nil
	}, job.Spec{Name: "small"}, job.Spec{Name: "large"})
	require.NoError(t, d.PutTasks(t.Context(), "large", laterTasks()))
	start := func(queue string) {
		require.NoError(t, d.PutTask(t.Context(), queue, job.Task{ID: "slow"}))
		<-started
	}

	start("small")
	assert.Equal(t, 1, fromConsole[struct{ Nodes []struct{ Running int } }](d, "/nodes").Nodes[0].Running)
	start("large")
	nodes, err := d.ProbeNodes(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, nodes[0].RunningTasks)

	require.NoError(t, d.Drain(t.Context(), "billing-1"))
	for _, queue := range []string{"small", "large"} {
		d.untilShards(queue, func(s rota.ShardStatus) bool { return s.Node == "" })
	}
	d.exits(exitTimedOut, "drain", "billing-1", "--timeout", "500ms")
	assert.Equal(t, 2, decoded[[]rota.NodeStatus](d, "nodes")[0].RunningTasks)
	close(release)
	assert.Contains(t, d.rota("drain", "billing-1", "--wait"), "runs no tasks")
}
