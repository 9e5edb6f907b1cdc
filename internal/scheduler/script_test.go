package scheduler_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// script plays one shard through a story. Times are seconds from origin, and
// what happens is written as "20: run (10,20]": when, what, and the window.
type script struct {
	t   *testing.T
	now time.Time
	// latency is how long each write takes.
	latency time.Duration

	job      jobstate.Record
	parsed   *jobstate.Parsed
	revision int64
	stored   storedRecord
	command  scheduler.Command
	requests scheduler.Requests
	writes   int
	// overtake, if set, changes the job while the next write is on its way.
	overtake func()

	// env and shard belong to the node that joined last, if it is alive.
	env     scheduler.Env
	shard   *scheduler.Shard
	action  scheduler.Action
	run     job.Run
	happens []string
}

func at(seconds float64) time.Time { return origin.Add(time.Duration(seconds*1000) * time.Millisecond) }

func secs(t time.Time) string { return fmt.Sprintf("%.10g", t.Sub(origin).Seconds()) }

// newScript declares a job at second 1, by default one that scheduled times every ten, and joins a node.
func newScript(t *testing.T, spec job.Spec) *script {
	spec.Name, spec.Schedule = cmp.Or(spec.Name, "j"), cmp.Or(spec.Schedule, "@every 10s")
	s := &script{t: t, now: at(1)}
	s.put(newJob(rawSpec(spec), s.now))
	s.join("v1")
	return s
}

func (s *script) put(j jobstate.Record) {
	s.revision++
	parsed, err := jobstate.Parse("ns", mustJSON(j), s.revision)
	require.NoError(s.t, err)
	s.job, s.parsed = j, parsed
	s.step()
}

func (s *script) edit(field string, value any) {
	s.put(s.job.WithOverride(jobstate.RawSpec{field: mustJSON(value)}, s.now))
}

func (s *script) pause()  { s.put(s.job.Pause(s.now)) }
func (s *script) resume() { s.put(s.job.Resume(s.now, false)) }

func (s *script) give(kind scheduler.CommandKind, run float64) {
	s.revision++
	s.command = scheduler.Command{Kind: kind, Run: at(run), Revision: s.revision}
	s.step()
}

// join starts a node, which is then the only one alive.
func (s *script) join(build string) {
	s.shard = new(scheduler.NewShard(0))
	s.env = scheduler.Env{
		Self: fmt.Sprint("node", s.revision), Build: build, Wanted: true, MayStart: true, Slot: true,
		Alive: func(string) bool { return false },
	}
	s.step()
}

// expire kills the node.
func (s *script) expire() { s.shard, s.action = nil, scheduler.Action{} }

// release has the plan take the shard from the node.
func (s *script) release() {
	s.env.Wanted = false
	s.step()
}

func (s *script) slot(free bool) {
	s.env.Slot = free
	s.step()
}

func (s *script) advance(to float64) {
	for wake := s.action.Wake; !wake.IsZero() && !wake.After(at(to)); wake = s.action.Wake {
		s.now = wake
		s.step()
	}
	if s.now.Before(at(to)) {
		s.now = at(to)
	}
}

func (s *script) finish(err error) { s.end(failover.Ending{Err: err}) }

func (s *script) end(ending failover.Ending) {
	s.shard.Ended(s.parsed, s.now, ending)
	s.step()
}

// expect checks all that has happened since it was last called.
func (s *script) expect(want ...string) {
	s.t.Helper()
	require.Equal(s.t, strings.Join(want, "\n"), strings.Join(s.happens, "\n"))
	s.happens = nil
}

func (s *script) step() {
	for steps := 0; s.shard != nil; steps++ {
		require.Less(s.t, steps, 100, "the shard writes for ever")
		s.env.Now, s.env.Job, s.env.Command, s.env.Requests = s.now, s.parsed, s.command, s.requests
		switch s.action = s.shard.Step(&s.env); s.action.Kind {
		case scheduler.Read:
			s.shard.Loaded(s.stored.Record, s.stored.revision)
		case scheduler.Store:
			s.store(s.action.Write)
		case scheduler.Start:
			s.started(s.action.Run)
		default:
			if s.action.Cancel != nil {
				s.log("cancel")
				s.action.Wake = s.shard.Cancelled(s.now)
			}
			return
		}
	}
}

func (s *script) store(w *scheduler.Write) {
	s.now = s.now.Add(s.latency)
	if change := s.overtake; change != nil {
		s.overtake = nil
		change()
		s.shard.Refused(scheduler.JobChanged)
		return
	}
	if r := w.Receipt; r != nil {
		s.log("receipt (%s,%s] failed %t", secs(r.Since), secs(r.Fire), r.Failed)
	}
	s.revision++
	s.writes++
	s.stored = storedRecord{w.Record, s.revision}
	if w.IfCommand != 0 {
		s.command = scheduler.Command{}
	}
	for _, entry := range w.History {
		if entry.Outcome == job.Missed {
			s.log("skip %d through %s", entry.Fires, secs(entry.ScheduledAt))
		} else if entry.Recent == "" {
			s.log("%s (%s,%s]", entry.Outcome, secs(entry.Since), secs(entry.ScheduledAt))
		}
	}
	s.shard.Stored(s.revision)
}

func (s *script) started(run job.Run) {
	var marks string
	if run.Cause != job.Scheduled {
		marks += fmt.Sprintf(" %s %d/%d", run.Cause, run.Shard, run.Shards)
	}
	if run.Folded > 0 {
		marks += fmt.Sprint(" folded ", run.Folded)
	}
	if run.Attempt > 1 {
		marks += fmt.Sprint(" attempt ", run.Attempt)
	}
	if run.Recovered {
		marks += " recovered"
	}
	if run.Checkpoint != "" {
		marks += " from " + run.Checkpoint
	}
	s.run = run
	s.log("run (%s,%s]%s", secs(run.Since), secs(run.ScheduledAt), marks)
}

func (s *script) log(format string, args ...any) {
	s.happens = append(s.happens, secs(s.now)+": "+fmt.Sprintf(format, args...))
}

// runs counts the starts since it or expect was last called, for stories with random waits.
func (s *script) runs() int {
	runs := slices.DeleteFunc(s.happens, func(line string) bool { return !strings.Contains(line, ": run ") })
	s.happens = nil
	return len(runs)
}

// outage releases the shard, and has another node take it at the given time.
func (s *script) outage(until float64) {
	s.release()
	s.advance(until)
	s.join("v1")
}

// ranFirst plays the run at second 10.
func (s *script) ranFirst() *script {
	s.t.Helper()
	s.advance(10)
	s.finish(nil)
	s.expect("10: run (0,10]")
	return s
}

var (
	origin     = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	errHandler = errors.New("the handler failed")
)

type storedRecord struct {
	scheduler.Record
	revision int64
}

func mustJSON(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

func rawSpec(spec job.Spec) (raw jobstate.RawSpec) {
	if err := json.Unmarshal(mustJSON(spec.WithDefaults()), &raw); err != nil {
		panic(err)
	}
	return raw
}

func newJob(spec jobstate.RawSpec, now time.Time) jobstate.Record {
	return jobstate.Record{Spec: spec, Timeline: jobstate.NewTimeline(string(spec["paused"]) == "true", now)}
}
