package ledger

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

// newTaskScript builds the history of task "t" in queue "q", which comes to rest at 100.
func newTaskScript() *script {
	s := newScript()
	s.Jobs, s.Queues = nil, []job.Queue{{Name: "q"}}
	s.rest(100)
	return s
}

func (s *script) call(kind CallKind, t float64, answer Answer) {
	s.Calls = append(s.Calls, Call{Kind: kind, Queue: "q", Task: job.Task{ID: "t"}, Answer: answer, From: at(t), To: at(t + 0.1)})
}

func (s *script) put(t, due float64, answer Answer) {
	s.call(Put, t, answer)
	s.Calls[len(s.Calls)-1].Task.At = at(due)
}

func (s *script) runTask(process string, due float64, options ...option) {
	s.run(process, due, append(options, func(start, _ *Event) { start.Run.Job, start.Run.TaskID = "q", "t" })...)
}

func (s *script) taskCrashLoop(crashes int) {
	s.runTask("a", 10, ends(Fatal, ""))
	for i := 1; i < crashes; i++ {
		s.runTask(fmt.Sprintf("%c", 'a'+i), 10, during(float64(10+10*i), float64(11+10*i)), recovered, ends(Fatal, ""))
	}
}

func answered(call int, answer Answer) func(*script) {
	return func(s *script) { s.Calls[call].Answer = answer }
}

// Each history follows an acknowledged put for 10, and is checked as in TestBadHistories.
func TestBadTaskHistories(t *testing.T) {
	for _, c := range []struct {
		name        string
		breaks      Promise
		bad, excuse func(*script)
	}{
		{"early", NeverEarly, func(s *script) { s.runTask("a", 10, during(9.999, 11)) }, nil},

		{"never run", NeverLost, func(*script) {}, answered(0, TimedOut)},
		{"dropped after a failure", NeverLost, func(s *script) {
			s.runTask("a", 10, ends(Failed, ""))
		}, func(s *script) { s.runTask("a", 10, during(12, 13), attempt(2)) }},
		{"dropped by a cancel that was too late", NeverLost, func(s *script) { s.call(Cancel, 10, TooLate) }, answered(1, TimedOut)},
		{"dropped by a cancel that found nothing", NeverLost, func(s *script) { s.call(Cancel, 10, NotFound) }, answered(1, Done)},
		{"neither version run", NeverLost, func(s *script) { s.put(5, 20, TimedOut) }, func(s *script) { s.runTask("a", 20) }},
		{"made anew and never run", NeverLost, func(s *script) {
			s.runTask("a", 10)
			s.put(12, 20, Done)
		}, func(s *script) { s.call(Cancel, 15, Done) }},
		{"failed too soon", NeverLost, func(s *script) {
			s.taskCrashLoop(3)
			s.call(Retry, 45, Done)
			s.runTask("e", 10, during(50, 51), recovered)
		}, func(s *script) { s.action(Kill, "d", 40, 40) }},

		{"started after a cancel", CancelHolds, func(s *script) {
			s.call(Cancel, 9, Done)
			s.runTask("a", 10)
		}, answered(1, TimedOut)},
		{"cancelled after its start", CancelHolds, func(s *script) {
			s.runTask("a", 10)
			s.call(Cancel, 12, Done)
		}, answered(1, NotFound)},
		{"cancelled after an edit that timed out", CancelHolds, func(s *script) {
			s.put(5, 20, TimedOut)
			s.call(Cancel, 9, Done)
			s.runTask("a", 10)
		}, answered(2, TooLate)},

		{"edit ignored", AsSubmitted, func(s *script) {
			s.put(5, 20, Done)
			s.runTask("a", 10)
			s.runTask("a", 20)
		}, func(s *script) { s.Calls[1].From, s.Calls[1].To = at(12), at(13) }},
		{"refused edit run", AsSubmitted, func(s *script) {
			s.runTask("a", 10)
			s.put(10.5, 20, TooLate)
			s.runTask("a", 20)
		}, answered(1, TimedOut)},
		{"another parameter", AsSubmitted, func(s *script) {
			s.Calls[0].Answer, s.Calls[0].Task.Param = TimedOut, "p"
			s.runTask("a", 10)
		}, nil},

		{"repeated with no mishap", BoundedRepeats, func(s *script) {
			s.runTask("a", 10)
			s.action(Kill, "c", 12, 12)
			s.runTask("b", 10, during(15, 16), recovered)
		}, func(s *script) { s.Actions[0].Target = "a" }},
		{"repeated without Recovered", BoundedRepeats, func(s *script) {
			s.runTask("a", 10, neverEnds)
			s.action(Kill, "a", 12, 12)
			s.runTask("b", 10, during(15, 16))
		}, func(s *script) { s.Events[1].Run.Recovered = true }},
		{"repeated under another ID", BoundedRepeats, func(s *script) {
			s.runTask("a", 10, neverEnds)
			s.action(Kill, "a", 12, 12)
			s.runTask("b", 10, during(15, 16), recovered)
			s.Events[1].Run.ID, s.Events[2].Run.ID = "other", "other"
		}, nil},
		{"Recovered with no mishap", BoundedRepeats, func(s *script) {
			s.runTask("b", 10, recovered)
		}, func(s *script) { s.note(Lapsed, "a", 9) }},

		{"fourth recovery", Contained, func(s *script) {
			s.taskCrashLoop(4)
			s.runTask("e", 10, during(50, 51), recovered)
		}, func(s *script) { s.call(Retry, 45, Done) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newTaskScript()
			s.put(1, 10, Done)
			c.bad(s)
			s.requireBreaks(t, c.breaks, c.excuse)
		})
	}
}

func TestTaskFailureShowsItsCalls(t *testing.T) {
	s := newTaskScript()
	s.put(1, 10, Done)
	s.call(Cancel, 9, Done)
	s.runTask("a", 10)
	report := s.check()
	require.Equal(t, TaskCounts{Submitted: 1, CancelsWon: 1}, report.Tasks)
	for _, want := range []string{"history of q task t", "for 00:00:10.000: done", "cancel: done", "a runs"} {
		require.ErrorContains(t, report.Err(), want)
	}
}
