package rotaprom

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/status"
)

var shardStates = []rota.ShardState{
	rota.ShardIdle, rota.ShardWaiting, rota.ShardRunning, rota.ShardRetrying, rota.ShardStuck,
	rota.ShardParked, rota.ShardPaused, rota.ShardNoNode, rota.ShardInvalid,
}

// summary is the sum of the jobs and queues that share a label.
type summary struct {
	states           map[rota.ShardState]float64
	healths          map[rota.JobHealth]float64
	invalid, blocked bool
	openWindows      float64

	// hasRuns is false if there are only queues. The fields below it are then not exported.
	hasRuns                   bool
	overdue, failed, failures float64
	lastSuccess               time.Time

	hasTasks bool
	tasks    rota.TaskCounts
}

func (s *summary) addJob(j *rota.JobStatus) {
	s.healths[j.Health]++
	s.openWindows += float64(j.OpenWindows)
	for _, reason := range j.Reasons {
		s.invalid = s.invalid || reason.Health == rota.JobInvalid
		s.blocked = s.blocked || reason.Health == rota.JobBlocked
		if reason.Health == rota.JobFailed {
			s.failed += float64(len(reason.Shards))
		}
	}
	for i := range j.Shards {
		shard := &j.Shards[i]
		s.states[shard.State]++
		if j.Queue {
			continue
		}
		s.overdue += oneIf(shard.Overdue)
		s.failures += float64(shard.Failures)
		if !s.hasRuns || shard.LastSuccess.Before(s.lastSuccess) {
			s.hasRuns, s.lastSuccess = true, shard.LastSuccess
		}
	}
}

func (s *summary) addTasks(tasks rota.TaskCounts) {
	s.hasTasks = true
	s.tasks.Pending += tasks.Pending
	s.tasks.Running += tasks.Running
	s.tasks.Failed += tasks.Failed
}

func (c *cluster) appendSummary(metrics []prometheus.Metric, label string, s *summary) []prometheus.Metric {
	metrics = append(metrics, gauge(c.invalid, oneIf(s.invalid), label), gauge(c.blocked, oneIf(s.blocked), label))
	metrics = append(metrics, gauge(c.openWindows, s.openWindows, label))
	for _, health := range status.Healths {
		metrics = append(metrics, gauge(c.health, s.healths[health], label, string(health)))
	}
	for _, state := range shardStates {
		metrics = append(metrics, gauge(c.shards, s.states[state], label, string(state)))
	}
	if s.hasRuns {
		metrics = append(metrics, gauge(c.overdue, s.overdue, label), gauge(c.failed, s.failed, label),
			gauge(c.failures, s.failures, label), gauge(c.lastSuccess, unixSeconds(s.lastSuccess), label))
	}
	if s.hasTasks {
		metrics = append(metrics,
			gauge(c.tasks, float64(s.tasks.Pending), label, string(rota.TaskPending)),
			gauge(c.tasks, float64(s.tasks.Running), label, string(rota.TaskRunning)),
			gauge(c.tasks, float64(s.tasks.Failed), label, string(rota.TaskFailed)))
	}
	return metrics
}
