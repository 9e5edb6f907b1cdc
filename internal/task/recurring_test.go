package task_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// recurring is a task and its open windows as etcd would hold them.
type recurring struct {
	t       *testing.T
	parsed  *jobstate.Parsed
	now     time.Time
	task    *task.Record
	windows window.Windows
}

func newRecurring(t *testing.T, schedule string) *recurring {
	r := &recurring{t: t, parsed: parsedQueue(t), now: noon}
	r.store(submitted(t, nil, job.Task{Schedule: schedule}, r.now))
	return r
}

func (r *recurring) store(task *task.Record) {
	if task != nil && task.ChangesWindows() {
		task = task.ApplyTo(&r.windows)
	}
	r.task = nil
	data, err := json.Marshal(task)
	require.NoError(r.t, err)
	require.NoError(r.t, json.Unmarshal(data, &r.task))
}

// start waits until the task is due, and claims it.
func (r *recurring) start() job.Run {
	if due := r.task.Due(); due.After(r.now) {
		r.now = due
	}
	r.store(r.task.Claim("node", r.now, 0))
	return r.task.Run(r.parsed, "id", 0, 1)
}

func (r *recurring) end(err error) {
	r.store(r.task.End(r.parsed, failover.Ending{Err: err}, r.now, 0))
}

func (r *recurring) retry() {
	task, err := r.task.Retry(&r.windows)
	require.NoError(r.t, err)
	r.store(task)
}

var errBadNight = job.Permanent(errors.New("a bad night"))

func TestARecurringTaskThatKillsItsNodeIsStoppedAndLosesNoWindow(t *testing.T) {
	r := newRecurring(t, "@hourly")
	first := r.start()
	for r.task.State != task.Failed {
		r.start()
	}
	require.Contains(t, r.task.OpenError, "node died during 4 attempts")
	r.now = hours(5)
	r.store(submitted(t, r.task, job.Task{Schedule: "@hourly"}, r.now))
	require.Equal(t, task.Failed, r.task.State)

	r.retry()
	require.Equal(t, first.ID, r.start().ID)
	r.end(nil)
	next := r.start()
	require.Equal(t, []time.Time{first.ScheduledAt, hours(5)}, []time.Time{next.Since, next.ScheduledAt})
	require.True(t, r.windows.Empty())
}

func TestRerunsAndScheduledRunsTakeTurns(t *testing.T) {
	r := newRecurring(t, "@hourly")
	for range 3 {
		r.start()
		r.end(errBadNight)
	}
	r.retry()
	var order []time.Time
	for range 6 {
		order = append(order, r.start().ScheduledAt)
		r.now = r.now.Add(time.Hour)
		r.end(nil)
	}
	require.Equal(t, []time.Time{hours(1), hours(4), hours(2), hours(6), hours(3), hours(8)}, order)
}

func TestJoinedWindowsOfARecurringTaskKeepTheirIDs(t *testing.T) {
	r, ids := newRecurring(t, "@hourly"), map[string]bool{}
	for i := range 2*window.MaxRanges + 10 {
		ids[r.start().ID] = true
		r.end([]error{errBadNight, nil}[i%2])
	}
	require.Len(t, r.windows.Open, window.MaxRanges)
	r.retry()
	for range 20 {
		require.True(t, ids[r.start().ID])
		r.end(nil)
	}
}

// Whatever is done to a task, an ID keeps its window, and each window succeeds or is dismissed.
func TestRandomOperationsOnARecurringTask(t *testing.T) {
	schedules := []string{"@hourly", "@every 20m", "0 30 */2 * * ?", "@delay 30m", ""}
	for seed := range uint64(100) {
		random, r := rand.New(rand.NewPCG(seed, 1)), newRecurring(t, "@hourly")
		windows, unfinished, dismissed := map[string]window.Window{}, map[string]bool{}, map[string]bool{}
		accept := func(task *task.Record, err error) {
			if err == nil {
				r.store(task)
			}
		}
		someTime := func() time.Time { return r.now.Truncate(time.Hour).Add(time.Duration(random.IntN(7)-4) * time.Hour) }
		step := func(err error) {
			switch r.task.State {
			case task.Running:
				id := r.task.Run(r.parsed, "id", 0, 1).ID
				unfinished[id] = err != nil
				r.end(err)
			case task.Pending:
				run := r.start()
				window := window.Window{Since: run.Since.UTC(), At: run.ScheduledAt.UTC()}
				if before, seen := windows[run.ID]; seen {
					require.Equal(t, before, window, "seed %d", seed)
					require.True(t, run.Recovered || run.Attempt > 1)
				}
				windows[run.ID], unfinished[run.ID] = window, true
			}
		}
		step(nil)
		for i := 0; i < 60 && r.task != nil; i++ {
			switch random.IntN(14) {
			case 0:
				accept(task.Submit(r.task, job.Task{Schedule: schedules[random.IntN(len(schedules))]}, r.now))
			case 1:
				accept(task.Submit(r.task, job.Task{Schedule: schedules[random.IntN(len(schedules))], At: someTime()}, r.now))
			case 2:
				accept(r.task.Move(someTime()))
			case 3:
				accept(r.task.Cancel())
			case 4:
				accept(r.task.Retry(&r.windows))
			case 5:
				r.now = r.now.Add(3 * time.Hour)
			case 6:
				to := someTime()
				for id, w := range windows {
					dismissed[id] = dismissed[id] || !w.At.After(to) && r.windows.Open.Has(w)
				}
				r.windows.Dismiss(time.Time{}, to)
				r.store(r.task.Dismissed(&r.windows))
			default:
				step([]error{nil, errBadNight, errors.New("another error")}[random.IntN(3)])
			}
		}
		for i := 0; r.task != nil; i++ {
			require.Less(t, i, 200, "seed %d", seed)
			if accept(r.task.Cancel()); r.task != nil {
				accept(r.task.Retry(&r.windows))
				step(nil)
			}
		}
		require.True(t, r.windows.Empty(), "seed %d", seed)
		for id, open := range unfinished {
			require.False(t, open && !dismissed[id], "seed %d forgot %s", seed, id)
		}
	}
}

func TestARecurringTaskSubmittedAnewCannotReuseAnIDForAWiderWindow(t *testing.T) {
	r := newRecurring(t, "@hourly")
	before := r.start()
	r.store(submitted(t, nil, job.Task{Schedule: "@hourly", At: hours(-2)}, r.now))
	again := r.start()
	require.Equal(t, before.ScheduledAt, again.ScheduledAt)
	require.NotEqual(t, before.ID, again.ID)
}

func TestTheErrorOfAFormat1TaskBecomesAnOpenWindow(t *testing.T) {
	const window = `"at":"2030-01-01T12:00:00Z","since":"2030-01-01T11:00:00Z","recurred":true,`
	for stored, want := range map[string][]time.Time{
		`{"state":"pending",` + window + `"schedule":"@hourly","error":"x"}`:                                            {hours(-2), hours(-1)},
		`{"state":"failed",` + window + `"failed":1,"error":"x"}`:                                                       {hours(-1), hours(0)},
		`{"state":"pending",` + window + `"schedule":"@hourly","failed":1,"error":"x"}`:                                 nil,
		`{"state":"pending",` + window + `"schedule":"@hourly","doubt":true,"error":"` + job.ErrShutdown.Error() + `"}`: nil,
		`{"state":"failed","at":"2030-01-01T12:00:00Z","failed":1,"error":"x"}`:                                         nil,
	} {
		r := newRecurring(t, "@hourly")
		r.task = nil
		require.NoError(t, json.Unmarshal([]byte(stored), &r.task))
		task, ok := r.task.FromFormat1(&r.windows)
		require.Equal(t, want != nil, ok, stored)
		if !ok {
			continue
		}
		r.store(task)
		_, again := r.task.FromFormat1(&r.windows)
		require.False(t, again, stored)
		r.retry()
		run := r.start()
		require.Equal(t, want, []time.Time{run.Since, run.ScheduledAt}, stored)
	}
}
