package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

// A sub-task's keys are results/<job>/<fire>/<shard>.<kind>/<queue>/<ID>. A success with
// no result has a key of its own, so that a repeat cannot erase a result.
const (
	submittedKind = "submitted"
	resultKind    = "result"
	doneKind      = "done"
)

// subTaskDir holds the run's keys of one kind.
func (id ReceiptID) subTaskDir(kind string) string { return resultsDir + id.path() + "." + kind + "/" }

func (id ReceiptID) subTaskKey(kind, queue, task string) string {
	return id.subTaskDir(kind) + names.Escape(queue) + "/" + task
}

// splitSubTaskKey reads a key below resultsDir. Format 1 stored only results, with no
// kind and no queue.
func splitSubTaskKey(key string) (id flow.SubTaskID, kind string, ok bool) {
	parts := strings.SplitN(key, "/", 4)
	if len(parts) < 4 {
		return id, "", false
	}
	shard, kind, hasKind := strings.Cut(parts[2], ".")
	run, task, ok := splitRun(strings.Join([]string{parts[0], parts[1], shard, parts[3]}, "/"))
	if !hasKind {
		return flow.SubTaskID{Fire: run.Fire, Shard: run.Shard, ID: task}, resultKind, ok
	}
	queue, task, _ := strings.Cut(task, "/")
	return flow.SubTaskID{Fire: run.Fire, Shard: run.Shard, Queue: names.Unescape(queue), ID: task}, kind, ok
}

// ParentOf returns the job whose run a task's ID names, if it has the form of a sub-task's.
func ParentOf(task string) (job string, ok bool) {
	if strings.Count(task, "/") < 3 {
		return "", false
	}
	run, _, ok := splitRun(task)
	return run.Job, ok
}

// SubResult records that a sub-task has succeeded.
type SubResult struct {
	// Result is nil unless it set one.
	Result  *failover.Bytes `json:"result,omitempty"`
	Repeat  failover.Repeat `json:"repeat,omitempty"`
	Written time.Time       `json:"noted"`
}

func (r *SubResult) op(id TaskID) registry.Op {
	run, task, _ := splitRun(id.ID)
	kind := resultKind
	if r.Result == nil {
		kind = doneKind
	}
	return put(run.subTaskKey(kind, id.Queue, task), r)
}

// ErrQueueChanged means that a fan-out must read its queue again.
var ErrQueueChanged = errors.New("the queue has changed")

// FanOut is a batch of one run's sub-tasks, for one queue.
type FanOut struct {
	Run   ReceiptID
	Queue *Queue
	// IDs are those that the run gave to the Tasks.
	IDs   []string
	Tasks []*task.Record
	// Repeat means that an earlier attempt may have fanned out.
	Repeat bool
	// Succeeded is the revision at which the run last succeeded, or 0. A rerun submits
	// again what was submitted before that.
	Succeeded int64
	Now       time.Time
}

// FanOut submits those of a run's sub-tasks that it has not submitted before. Each
// leaves a marker, which also tells a follow-up which results to expect.
func (s *Session) FanOut(f FanOut) error {
	var keys []string
	for _, id := range f.IDs {
		keys = append(keys, f.Run.subTaskKey(submittedKind, f.Queue.Spec.Name, id))
	}
	for i := 0; i < len(f.IDs) && f.Repeat; i++ {
		keys = append(keys, fannedDir+f.Run.SubTaskID(f.IDs[i])) // The marker of format 1.
	}
	// Without this read, a repeated run would get a refusal for each task.
	markers, err := s.Load(s.Context(), keys)
	if err != nil {
		return err
	}
	var changes []registry.Change
	marker := encode(SubResult{Written: f.Now})
	for i, id := range f.IDs {
		if markers[i].Revision > f.Succeeded || f.Repeat && markers[len(f.IDs)+i].Exists() {
			continue
		}
		c := (&TaskWrite{ID: f.Queue.Task(f.Run.SubTaskID(id)), Task: f.Tasks[i], IfQueue: f.Queue.Revision}).Change()
		c.If, c.Then = append(c.If, registry.At(keys[i], markers[i].Revision)), append(c.Then, registry.Put(keys[i], marker))
		changes = append(changes, c)
	}
	results, err := s.ApplyEach(s.Context(), 0, len(changes), func(i int) registry.Change { return changes[i] })
	if err != nil {
		return err
	}
	if results.AnyTooLarge() {
		return job.Permanent(ErrTooLarge)
	}
	// Any other refusal means that the task is there already.
	entry, err := s.store.Job(s.Context(), f.Queue.Spec.Name)
	if err == nil && entry.Revision != f.Queue.Revision {
		return ErrQueueChanged
	}
	return err
}

// SubTaskBytes returns how many bytes the sub-tasks of a scheduled time have stored.
func (s *Store) SubTaskBytes(ctx context.Context, job string, fire time.Time) (bytes int, _ error) {
	err := s.scan(ctx, resultsDir+FirePrefix(job, fire), func(key string, e Entry) { bytes += s.meter.prefixLen + len(key) + len(e.Value) })
	return bytes, err
}
