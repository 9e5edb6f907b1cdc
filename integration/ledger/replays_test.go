package ledger

import (
	"testing"

	"github.com/rota/rota/job"
)

func (s *script) ask(cause job.Cause, first, last, from float64) {
	s.Replays = append(s.Replays, Replay{Job: "j", Cause: cause, First: at(first), Last: at(last), Acknowledged: true, From: at(from)})
}

// replay adds a rerun or a backfill of a fire, which starts at the given time.
func (s *script) replay(cause job.Cause, fire, start float64, options ...option) {
	s.run("a", fire, append([]option{during(start, start+1), recovered, func(start, _ *Event) { start.Run.Cause = cause }}, options...)...)
}

func (s *script) list(settled float64, open ...OpenRange) {
	s.Listings = []Listing{{at(settled), open}}
}

var openAt10 = OpenRange{Job: "j", Shards: 1, Since: at(0), First: at(10), Last: at(10)}

// recurs makes "j" a queue whose one task recurs, and returns the option for its runs.
func (s *script) recurs() option {
	s.Jobs, s.Recurring = nil, []job.Queue{{Name: "j"}}
	s.Calls = append(s.Calls, Call{Put, "j", job.Task{ID: "t"}, Done, at(0), at(0)})
	return func(start, _ *Event) { start.Run.TaskID = "t" }
}

// Each history is checked as in TestBadHistories.
func TestBadHistoriesOfPastAndRecurringRuns(t *testing.T) {
	for _, c := range []struct {
		name        string
		breaks      Promise
		bad, excuse func(*script)
	}{
		{"rerun unasked", AsRequested, func(s *script) {
			s.run("a", 10)
			s.replay(job.Rerun, 10, 15)
		}, func(s *script) { s.ask(job.Rerun, 10, 10, 14) }},
		{"rerun made twice", AsRequested, func(s *script) {
			s.ask(job.Rerun, 10, 10, 12)
			s.replay(job.Rerun, 10, 13)
			s.replay(job.Rerun, 10, 16)
		}, func(s *script) { s.ask(job.Rerun, 10, 10, 15) }},
		{"rerun with another window", SameWindow, func(s *script) {
			s.run("a", 20, since(0))
			s.ask(job.Rerun, 20, 20, 24)
			s.replay(job.Rerun, 20, 25)
		}, nil},
		{"backfill never made", AsRequested, func(s *script) {
			s.ask(job.Backfill, 10, 10, 14)
			s.run("a", 20)
			s.rest(18, "a")
		}, func(s *script) { s.Replays[0].Cancel = Done }},
		{"backfill goes on after its cancel", CancelHolds, func(s *script) {
			s.ask(job.Backfill, 10, 20, 30)
			s.Replays[0].Cancel, s.Replays[0].Cancelled = Done, at(31)
			s.replay(job.Backfill, 10, 32)
			s.replay(job.Backfill, 20, 34)
		}, func(s *script) { s.Replays[0].Cancelled = at(33) }},
		{"failure forgotten", NotForgotten, func(s *script) {
			s.run("a", 10, ends(Failed, ""))
			s.list(15)
		}, func(s *script) { s.list(15, openAt10) }},
		{"failure closed by a backfill of part of it", NotForgotten, func(s *script) {
			s.run("a", 20, since(0), ends(Failed, ""))
			s.ask(job.Backfill, 10, 10, 22)
			s.replay(job.Backfill, 10, 23)
			s.list(30)
		}, nil},
		{"window open after its rerun", NotForgotten, func(s *script) {
			s.run("a", 10, ends(Failed, ""))
			s.ask(job.Rerun, 10, 10, 12)
			s.replay(job.Rerun, 10, 13)
			s.list(15, openAt10)
		}, func(s *script) { s.list(15) }},
		{"broadcast with a gap", NoGaps, func(s *script) {
			s.Jobs, s.Broadcasts = nil, s.Jobs
			s.run("a", 10)
			s.run("b", 20)
			s.run("a", 30)
		}, func(s *script) { s.run("a", 20) }},
		{"broadcast missing on a node", Recovers, func(s *script) {
			s.Jobs, s.Broadcasts = nil, s.Jobs
			s.run("a", 10)
			s.rest(5, "a", "b")
		}, nil},
		{"recurring task with a gap", NoGaps, func(s *script) {
			task := s.recurs()
			s.run("a", 10, task)
			s.run("a", 30, task)
		}, nil},
		{"recurring task that stops", NeverLost, func(s *script) {
			s.run("a", 10, s.recurs())
			s.rest(15, "a")
		}, func(s *script) { s.Calls = append(s.Calls, Call{Cancel, "j", job.Task{ID: "t"}, Done, at(12), at(12)}) }},
		{"recurring task goes on after its cancel", CancelHolds, func(s *script) {
			task := s.recurs()
			s.Calls = append(s.Calls, Call{Cancel, "j", job.Task{ID: "t"}, Done, at(9), at(9)})
			s.run("a", 10, task)
			s.run("a", 20, task)
		}, func(s *script) { s.Calls[1].Answer = TimedOut }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScript()
			c.bad(s)
			s.requireBreaks(t, c.breaks, c.excuse)
		})
	}
}
