package rota

import (
	"context"
	"slices"

	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
)

// JobHealth is the verdict on a job, a queue or a shard: the worst among its reasons.
type JobHealth string

// The healths, from best to worst. Only that which has no [Reason] is ok.
const (
	JobOK       JobHealth = "ok"
	JobPaused   JobHealth = "paused"
	JobRetrying JobHealth = "retrying"
	JobNoNode   JobHealth = "no node"
	JobBlocked  JobHealth = "blocked"
	JobFailed   JobHealth = "failed"
	JobOverdue  JobHealth = "overdue"
	JobStuck    JobHealth = "stuck"
	JobParked   JobHealth = "parked"
	JobInvalid  JobHealth = "invalid"
)

// Severity orders healths, from 0 for JobOK.
func (h JobHealth) Severity() int { return status.Health(h).Severity() }

// Reason is one thing that keeps a job or queue from being ok.
type Reason struct {
	Kind   ReasonKind `json:"kind"`
	Health JobHealth  `json:"health"`
	// Shards are those that it concerns, or none for the job as a whole.
	Shards []int `json:"shards,omitempty"`
	// Count is how many windows or tasks it concerns, if it is about those.
	Count int `json:"count,omitempty"`
	// Text describes it. Of several shards, it describes the first.
	Text string `json:"text"`
	// Alert means that somebody should be told, if it lasts. A pause or a retry is no cause for that.
	Alert bool `json:"alert,omitempty"`
}

// ReasonKind says which rule a reason comes from. See docs/monitoring.md.
type ReasonKind string

// The kinds of reason.
const (
	ReasonPaused          = ReasonKind(status.KindPaused)
	ReasonRetrying        = ReasonKind(status.KindRetrying)
	ReasonRetryingTasks   = ReasonKind(status.KindRetryingTasks)
	ReasonNoNode          = ReasonKind(status.KindNoNode)
	ReasonUpstreamFailed  = ReasonKind(status.KindUpstreamFailed)
	ReasonFollowUpStopped = ReasonKind(status.KindFollowUpStopped)
	ReasonResizeBlocked   = ReasonKind(status.KindResizeBlocked)
	ReasonWriteRefused    = ReasonKind(status.KindWriteRefused)
	ReasonProgressAhead   = ReasonKind(status.KindProgressAhead)
	ReasonOpenWindows     = ReasonKind(status.KindOpenWindows)
	ReasonLastRunFailed   = ReasonKind(status.KindLastRunFailed)
	ReasonFailedTasks     = ReasonKind(status.KindFailedTasks)
	ReasonOverdueRun      = ReasonKind(status.KindOverdueRun)
	ReasonOverdueTask     = ReasonKind(status.KindOverdueTask)
	ReasonStuckRun        = ReasonKind(status.KindStuckRun)
	ReasonStuckTasks      = ReasonKind(status.KindStuckTasks)
	ReasonParked          = ReasonKind(status.KindParked)
	ReasonStoppedTasks    = ReasonKind(status.KindStoppedTasks)
	ReasonInvalid         = ReasonKind(status.KindInvalid)
	ReasonCorruptShard    = ReasonKind(status.KindCorruptShard)
	ReasonCorruptTasks    = ReasonKind(status.KindCorruptTasks)
)

func (j *JobStatus) has(kind ReasonKind) bool {
	return slices.ContainsFunc(j.Reasons, func(r Reason) bool { return r.Kind == kind })
}

// decide fills in the verdict on a job and its shards. j.Invalid must be final.
func (v *jobView) decide(j *JobStatus) {
	snapshot := v.snapshot(j)
	verdict := status.Decide(&snapshot)
	j.Health, j.OpenWindows = JobHealth(verdict.Health), snapshot.OpenWindows
	for _, r := range verdict.Reasons {
		j.Reasons = append(j.Reasons, Reason{ReasonKind(r.Kind), JobHealth(r.Health), r.Shards, r.Count, r.Text, r.Alert})
	}
	for i := range v.Shards {
		j.Shards[i] = v.describeShard(&v.Shards[i], &snapshot.Shards[i], verdict.Shards[i])
		if err := v.Shards[i].Err; err != nil && j.Invalid == "" {
			j.Invalid = err.Error()
		}
		if next := j.Shards[i].Next; v.rules.Delayed() && next.After(v.now) && next.Before(j.Next) {
			j.Next = next
		}
	}
}

// snapshot gathers all that the verdict depends on.
func (v *jobView) snapshot(j *JobStatus) status.Snapshot {
	s := status.Snapshot{
		Now: v.now, Invalid: j.Invalid, Refusal: v.Refusal, Paused: j.Paused, Broadcast: j.Spec.Broadcast, Shards: make([]status.Shard, len(v.Shards)),
		FollowUp: status.FollowUp{Blocked: v.Blocked, Stall: v.Stall},
	}
	if len(v.Windows) > 0 {
		v.openByShard = map[int]int{}
	}
	for i := range v.Windows {
		w, n := &v.Windows[i], v.Windows[i].Count()
		s.OpenWindows += n
		if w.ID.Task == "" {
			v.openByShard[w.ID.Shard] += n
		}
	}
	for i := range v.Shards {
		s.Shards[i] = v.shardSnapshot(&v.Shards[i])
	}
	if r := v.rules; r != nil && r.Resizing {
		s.Resize = status.Resize{Began: r.ResizeBegan, Paused: r.PausedShards(r.Spec.Shards), Held: r.ResizeHeld}
	}
	if tasks := v.tasks[v.name]; tasks != nil && v.rules != nil {
		s.Queue = v.queueSnapshot(tasks)
	}
	return s
}

func (v *jobView) queueSnapshot(state *store.QueueState) status.Queue {
	q := status.Queue{
		Retrying: state.Retrying, FirstRetrying: state.FirstRetrying, Stopped: state.Stopped, Unfinished: len(state.Sample), Partial: !state.Whole,
	}
	// A task that is stopped or has open windows is marked as failed too, but those are reasons of their own.
	explained := map[string]bool{}
	for _, id := range state.Stopped {
		explained[id] = true
	}
	for i := range v.Windows {
		explained[v.Windows[i].ID.Task] = true
	}
	q.Failed = max(0, state.Failed-len(explained))
	for _, task := range state.Sample {
		if task.Corrupt {
			q.Corrupt++
		}
	}
	for _, report := range state.Reports {
		q.Stuck += report.Stuck
	}
	for node, n := range state.Running() {
		if _, alive := v.nodes[node]; alive {
			q.Running += n
		}
	}
	consider := func(task store.TaskDue, heldBack bool) {
		if (q.OldestDue.IsZero() || task.Due.Before(q.OldestDue)) && !v.rules.ForShard(task.Partition).Paused() {
			q.OldestID, q.OldestDue, q.HeldBack = task.ID, task.Due, heldBack
		}
	}
	for _, task := range state.Waiting(v.nodes) {
		consider(task, false)
	}
	for _, task := range state.HeldBack {
		if !task.Due.IsZero() {
			consider(task, true)
		}
	}
	return q
}

// healthInputs is what a verdict needs besides the job's own keys.
type healthInputs struct {
	// tasks holds the state of each queue.
	tasks map[string]*store.QueueState
	// unmigrated means that the namespace is in a format that has no open windows.
	unmigrated bool
}

func (c *Client) readHealthInputs(ctx context.Context, jobs map[string]*store.StoredJob) (in healthInputs, _ error) {
	var queues []string
	for name, j := range jobs {
		if isQueue(j.Entry) {
			queues = append(queues, name)
		}
	}
	migrated, err := c.migrated(ctx)
	if err != nil {
		return in, err
	}
	in.unmigrated = !migrated
	in.tasks, err = c.store.QueueStates(ctx, queues)
	return in, err
}
