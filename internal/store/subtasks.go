package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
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

// SubResult tells that a sub-task has succeeded.
type SubResult struct {
	// Result is nil unless it set one.
	Result *failover.Bytes `json:"result,omitempty"`
	Repeat failover.Repeat `json:"repeat,omitempty"`
	Noted  time.Time       `json:"noted"`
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
// leaves a mark, which also tells a follow-up which results to expect.
func (s *Session) FanOut(f FanOut) error {
	var keys []string
	for _, id := range f.IDs {
		keys = append(keys, f.Run.subTaskKey(submittedKind, f.Queue.Spec.Name, id))
	}
	for i := 0; i < len(f.IDs) && f.Repeat; i++ {
		keys = append(keys, fannedDir+f.Run.SubTaskID(f.IDs[i])) // The mark of format 1.
	}
	// Reading first spares a repeated run a refusal for each task.
	marks, err := s.Load(s.Context(), keys)
	if err != nil {
		return err
	}
	var changes []registry.Change
	mark := encode(SubResult{Noted: f.Now})
	for i, id := range f.IDs {
		if marks[i].Revision > f.Succeeded || f.Repeat && marks[len(f.IDs)+i].Exists() {
			continue
		}
		c := (&TaskWrite{ID: f.Queue.Task(f.Run.SubTaskID(id)), Task: f.Tasks[i], IfQueue: f.Queue.Revision}).Change()
		c.If, c.Then = append(c.If, registry.At(keys[i], marks[i].Revision)), append(c.Then, registry.Put(keys[i], mark))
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

// LastSuccess returns the revision of a run's newest receipt of a success, or 0.
func (s *Store) LastSuccess(ctx context.Context, run ReceiptID) (revision int64, _ error) {
	key := flowDir + run.path()
	err := s.conn.Scan(ctx, registry.Range{From: key, To: key + "0"}, func(key string, e Entry) {
		if r, err := decode[scheduler.Receipt](key, e); err == nil && !r.Failed {
			revision = max(revision, e.Revision)
		}
	})
	return revision, err
}

// WeighSubTasks returns how many bytes the sub-tasks of a fire have left.
func (s *Store) WeighSubTasks(ctx context.Context, job string, fire time.Time) (bytes int, _ error) {
	err := s.scan(ctx, resultsDir+FirePrefix(job, fire), func(key string, e Entry) { bytes += s.meter.prefixLen + len(key) + len(e.Value) })
	return bytes, err
}

// sweepSubTasks removes the keys of sub-tasks whose fire has no receipts. Those of a run
// that may be going or be rerun last for FailureAge. The others are of sub-tasks that
// ended after their fire had been removed.
func (t *Term) sweepSubTasks(ctx context.Context, now time.Time) error {
	// fireOf returns the FirePrefix in a key.
	fireOf := func(key string) string {
		parts := strings.SplitN(key, "/", 4)
		return strings.Join(parts[1:min(3, len(parts))], "/")
	}
	received, submitted := map[string]bool{}, map[string]bool{}
	err := t.session.store.scan(ctx, flowDir, func(key string, _ Entry) { received[fireOf(key)] = true })
	for _, dir := range []string{fannedDir, resultsDir} {
		if err != nil {
			return err
		}
		err = t.removeIf(ctx, dir, func(key string, e Entry) bool {
			if _, kind, _ := splitSubTaskKey(key[len(dir):]); dir == fannedDir || kind == submittedKind {
				submitted[fireOf(key)] = true
			}
			return !received[fireOf(key)] && rank(e, now) < 0
		})
	}
	if err != nil {
		return err
	}
	return t.removeIf(ctx, resultsDir, func(key string, e Entry) bool {
		if received[fireOf(key)] || submitted[fireOf(key)] {
			return false
		}
		// A new key may be of a fire that began after the scans above.
		r, _ := decode[SubResult](key, e)
		return now.Sub(r.Noted) > 10*time.Minute
	})
}

// RemoveFire removes a fire's receipts and results, if the job is as it was read. Runs
// that are still going keep their marks.
func RemoveFire(name string, of Entry, fire *flow.Fire) []Edit {
	removal := func(dirs ...string) Edit {
		e := IfJob(name, of)
		for _, dir := range dirs {
			e.change.Then = append(e.change.Then, registry.DeleteDir(dir))
		}
		return e
	}
	prefix := FirePrefix(name, fire.At)
	if fire.Closed() {
		return []Edit{removal(flowDir+prefix, resultsDir+prefix)}
	}
	// The receipts go first, so that nobody takes the results that are left for all of them.
	dirs := []string{flowDir + prefix}
	for _, shard := range fire.FannedOut() {
		dirs = append(dirs, resultsDir+prefix+strconv.Itoa(shard)+".", resultsDir+prefix+strconv.Itoa(shard)+"/")
	}
	var edits []Edit
	for dirs := range slices.Chunk(dirs, registry.MaxOps/2) {
		edits = append(edits, removal(dirs...))
	}
	return edits
}
