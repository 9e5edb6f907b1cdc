package ledger

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

// offSchedule is a trigger's time, between two milliseconds.
const offSchedule = 15.0005

func (s *script) trigger(shards ...int) {
	s.Triggers = append(s.Triggers, Trigger{Job: "j", Param: "p", Shards: shards, Acknowledged: true, From: at(15)})
}

func (s *script) runTrigger(process string, fire float64, options ...option) {
	s.run(process, fire, append([]option{since(fire), func(start, _ *Event) { start.Run.Cause, start.Run.Param = job.Triggered, "p" }}, options...)...)
}

// follow adds a run of "f", which follows "j", two seconds after its fire.
func (s *script) follow(fire float64, results []string, options ...option) {
	if len(s.Jobs) == 1 {
		s.Jobs = append(s.Jobs, job.Spec{Name: "f", After: []string{"j"}})
	}
	s.run("a", fire, append([]option{during(fire+2, fire+3), func(start, _ *Event) { start.Run.Job, start.Run.Cause = "f", job.FollowUp }}, options...)...)
	start := s.Events[len(s.Events)-2]
	s.Events = slices.Insert(s.Events, len(s.Events)-1, Event{Kind: Read, Process: "a", At: start.At, Run: job.Run{ID: start.Run.ID}, Results: results})
}

// pair adds a run of "j" and its follow-up.
func (s *script) pair(fire float64) {
	s.run("a", fire)
	s.follow(fire, []string{fmt.Sprint("j/0/", fire)})
}

// fanOut adds the run at 10, which submits task "t".
func (s *script) fanOut() {
	s.Queues = []job.Queue{{Name: "q"}}
	s.run("a", 10)
	s.Events = append(s.Events, Event{
		Kind: FansOut, Process: "a", At: at(10), Run: job.Run{ID: "j/0/10"}, Queue: "q", SubTasks: []job.Task{{ID: "t", At: at(10)}},
	})
}

// Each history is checked as in TestBadHistories.
func TestBadFlowHistories(t *testing.T) {
	for _, c := range []struct {
		name        string
		breaks      Promise
		bad, excuse func(*script)
	}{
		{"trigger unasked", TriggeredOnce, func(s *script) { s.runTrigger("a", offSchedule) }, func(s *script) { s.trigger() }},
		{"trigger on another shard", TriggeredOnce, func(s *script) {
			s.trigger(0)
			s.runTrigger("a", offSchedule, of(1, 2))
		}, func(s *script) { s.Triggers[0].Shards = []int{1} }},
		{"trigger stored twice", TriggeredOnce, func(s *script) {
			s.trigger()
			s.runTrigger("a", offSchedule)
			s.runTrigger("a", offSchedule+2)
		}, nil},
		{"trigger served twice", BoundedRepeats, func(s *script) {
			s.trigger()
			s.runTrigger("a", offSchedule)
			s.runTrigger("b", offSchedule, during(17, 18), recovered)
		}, func(s *script) { s.action(Kill, "a", 16.5, 16.5) }},
		{"trigger dropped", TriggeredOnce, func(s *script) {
			s.trigger()
			s.run("a", 20)
			s.rest(18, "a")
		}, func(s *script) { s.Triggers[0].Acknowledged = false }},
		{"trigger dropped by one shard", TriggeredOnce, func(s *script) {
			s.trigger()
			s.runTrigger("a", offSchedule, of(0, 2))
			s.run("a", 20)
			s.rest(18, "a")
		}, func(s *script) { s.runTrigger("a", offSchedule, of(1, 2)); s.Rests[0].Events += 2 }},
		{"trigger beside a run", OneOwner, func(s *script) {
			s.trigger()
			s.run("a", 10, during(10, 16))
			s.runTrigger("a", offSchedule)
		}, nil},
		{"trigger moves the windows", NoGaps, func(s *script) {
			s.trigger()
			s.run("a", 10)
			s.runTrigger("a", offSchedule)
			s.run("a", 20, since(offSchedule))
		}, func(s *script) { s.Events[4].Run.Since = at(10) }},
		{"trigger with a window", NoGaps, func(s *script) { s.trigger(); s.runTrigger("a", offSchedule, since(10)) }, nil},
		{"trigger with two shard counts", OneShardCount, func(s *script) {
			s.trigger()
			s.runTrigger("a", offSchedule, of(0, 2))
			s.runTrigger("a", offSchedule, of(1, 3))
		}, nil},

		{"follows a run still going", FollowsAll, func(s *script) {
			s.run("a", 10, during(10, 12.5))
			s.follow(10, []string{"j/0/10"})
		}, nil},
		{"follows one shard of two", FollowsAll, func(s *script) {
			s.run("a", 10, of(0, 2))
			s.follow(10, nil)
			s.Events = slices.DeleteFunc(s.Events, func(e Event) bool { return e.Kind == Read })
		}, func(s *script) { s.run("a", 10, of(1, 2)) }},
		{"follows a failure earlier in the window", FollowsAll, func(s *script) {
			s.run("a", 10, ends(Failed, ""))
			s.run("a", 20)
			s.follow(20, []string{"j/0/10", "j/0/20"}, since(0))
		}, func(s *script) { s.Events[1].Outcome = Succeeded }},
		{"follows before a sub-task", FollowsAll, func(s *script) {
			s.fanOut()
			s.follow(10, []string{"j/0/10", "t"})
		}, func(s *script) { s.runTask("b", 10) }},
		{"sub-task submitted twice", BoundedRepeats, func(s *script) {
			s.fanOut()
			s.runTask("b", 10)
			s.runTask("b", 10, during(12, 13))
		}, nil},
		{"follows twice", BoundedRepeats, func(s *script) {
			s.pair(10)
			s.follow(10, []string{"j/0/10"}, during(14, 15))
		}, nil},
		{"rounds overlap", NoGaps, func(s *script) {
			s.pair(10)
			s.run("a", 20)
			s.follow(20, []string{"j/0/10", "j/0/20"}, since(0))
		}, nil},
		{"round dropped", NoGaps, func(s *script) {
			s.pair(10)
			s.run("a", 20)
			s.pair(30)
			s.rest(25, "a")
		}, func(s *script) { s.follow(20, []string{"j/0/20"}, during(34, 35)); s.Rests[0].Events += 3 }},
		{"trigger not followed", NoGaps, func(s *script) {
			s.trigger()
			s.runTrigger("a", offSchedule)
			s.pair(20)
			s.rest(18, "a")
		}, func(s *script) {
			s.follow(offSchedule, []string{fmt.Sprint("j/0/", offSchedule)}, since(offSchedule))
			s.Rests[0].Events += 3
		}},
		{"result missing", WholeResults, func(s *script) { s.run("a", 10); s.follow(10, nil) }, nil},
		{"result twice", WholeResults, func(s *script) { s.run("a", 10); s.follow(10, []string{"j/0/10", "j/0/10"}) }, nil},
		{"result of another round", WholeResults, func(s *script) {
			s.pair(10)
			s.run("a", 20)
			s.follow(20, []string{"j/0/10", "j/0/20"})
		}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScript()
			c.bad(s)
			s.requireBreaks(t, c.breaks, c.excuse)
		})
	}
}

func TestTriggerMayRunInAPause(t *testing.T) {
	s := newScript()
	s.action(Pause, "j", 5, 25)
	s.run("a", 10)
	s.trigger()
	s.runTrigger("a", offSchedule)
	require.NoError(t, s.check().Err())
}
