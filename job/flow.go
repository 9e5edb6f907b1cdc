package job

import (
	"context"
	"fmt"
	"time"
)

// MaxResult is the longest result, in bytes.
const MaxResult = 4 << 10

// Result is what one upstream run, or one of its sub-tasks, stored for a follow-up.
type Result struct {
	// Job, Shard and ScheduledAt name the upstream run.
	Job         string
	Shard       int
	ScheduledAt time.Time
	// TaskID is the ID that the run gave to FanOut, or "" for the run's own result.
	TaskID string
	Value  string
	// Queue is the sub-task's queue, or "" for the run's own result.
	Queue string
	// Since is where the upstream run's window begins. It can be before the follow-up's window, but
	// only if the upstream's shards have gone many runs without a scheduled time in common.
	Since time.Time
}

// IncompleteError is the error that Results returns when some results are missing. A handler that
// needs all of them should return it, so that its window stays open for a rerun.
type IncompleteError struct {
	// Missing describes the first run or sub-task whose result is missing.
	Missing string
	// Found holds the results that are there.
	Found []Result
}

func (e *IncompleteError) Error() string {
	return "results are incomplete: " + e.Missing + ". To restore them, rerun the upstream job for this window, and then this job"
}

// Flow is how a run exchanges results and sub-tasks with the runs before and after it. In a unit
// test, give WithControl a Control that is also a Flow.
type Flow interface {
	SetResult(value string) error
	Results(ctx context.Context) ([]Result, error)
	FanOut(ctx context.Context, queue string, tasks []Task) error
}

func flowOf(ctx context.Context, caller string) (Flow, error) {
	f, ok := ctx.Value(controlKey{}).(Flow)
	if !ok {
		return nil, fmt.Errorf("job: %s needs the context that was given to the handler", caller)
	}
	return f, nil
}

// SetResult stores a value for the job's follow-ups, byte for byte. It is stored with the run's
// success, so a failed attempt or a former owner stores nothing. A sub-task can set a result too.
//
// Call it on every success, also when a repeated run finds its work done. If a repeated run sets no
// result and other runs do, Results reports that result as missing. An empty string counts as a
// result.
func SetResult(ctx context.Context, value string) error {
	if len(value) > MaxResult {
		return fmt.Errorf("job: result is %d bytes long; the limit is %d", len(value), MaxResult)
	}
	f, err := flowOf(ctx, "SetResult")
	if err != nil {
		return err
	}
	return f.SetResult(value)
}

// Results returns what the upstream runs in this run's window, and their
// sub-tasks, gave to SetResult. They come in the order of Spec.After, then by time,
// shard and task. A follow-up that is itself triggered has none.
//
// It never returns only some of them: if any is missing, the error is an *IncompleteError.
func Results(ctx context.Context) ([]Result, error) {
	f, err := flowOf(ctx, "Results")
	if err != nil {
		return nil, err
	}
	return f.Results(ctx)
}

// FanOut submits sub-tasks of this run to a queue, and returns once they are
// durable. The job's follow-ups wait for them too. It may be called many times.
//
// A run submits each ID only once to each queue, through retries and crashes, even if its task has
// finished. A rerun of a run that succeeded submits it again, with Recovered set. The task's own ID
// is "<job>/<time>/<shard>/<ID>", and At defaults to the run's ScheduledAt.
func FanOut(ctx context.Context, queue string, tasks ...Task) error {
	f, err := flowOf(ctx, "FanOut")
	if err != nil {
		return err
	}
	return f.FanOut(ctx, queue, tasks)
}
