package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// script builds the history of a job "j" that fires every ten seconds. Times are
// seconds, and process "a" has token 1, "b" token 2, and so on.
type script struct{ History }

func newScript() *script {
	return &script{History{
		Seed: 42, LeaseTTL: 3 * time.Second, DrainTimeout: 2 * time.Second, Jobs: []job.Spec{{Name: "j"}},
	}}
}

func at(seconds float64) time.Time {
	return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

type option func(start, end *Event)

// run adds an attempt that starts on time, and succeeds a second later.
func (s *script) run(process string, fire float64, options ...option) {
	start := Event{Kind: Started, Process: process, At: at(fire), Clock: at(fire), Run: job.Run{
		Job: "j", Shards: 1, Since: at(fire - 10), ScheduledAt: at(fire), Attempt: 1, Token: int64(process[0]-'a') + 1,
	}}
	end := Event{Kind: Ended, Process: process, At: at(fire + 1), Outcome: Succeeded}
	for _, o := range options {
		o(&start, &end)
	}
	start.Run.ID = fmt.Sprint(start.Run.Job, "/", start.Run.Shard, "/", fire)
	end.Run.ID = start.Run.ID
	if s.Events = append(s.Events, start); end.Outcome != "" {
		s.Events = append(s.Events, end)
	}
}

func during(from, to float64) option {
	return func(start, end *Event) { start.At, start.Clock, end.At = at(from), at(from), at(to) }
}

func ends(outcome Outcome, cause Cause) option {
	return func(_, end *Event) { end.Outcome, end.Cause = outcome, cause }
}

func of(shard, shards int) option {
	return func(start, _ *Event) { start.Run.Shard, start.Run.Shards = shard, shards }
}

func since(t float64) option { return func(start, _ *Event) { start.Run.Since = at(t) } }
func token(n int64) option   { return func(start, _ *Event) { start.Run.Token = n } }
func attempt(n int) option   { return func(start, _ *Event) { start.Run.Attempt = n } }
func folded(n int) option    { return func(start, _ *Event) { start.Run.Folded = n } }
func build(b string) option  { return func(start, _ *Event) { start.Build = b } }
func from(c string) option   { return func(start, _ *Event) { start.Run.Checkpoint = c } }

func recovered(start, _ *Event) { start.Run.Recovered = true }
func neverEnds(_, end *Event)   { end.Outcome = "" }

func (s *script) action(kind ActionKind, target string, from, to float64) {
	s.Actions = append(s.Actions, Action{Kind: kind, Target: target, From: at(from), To: at(to)})
}

func (s *script) note(kind Kind, process string, t float64) {
	s.Events = append(s.Events, Event{Kind: kind, Process: process, At: at(t)})
}

func (s *script) save(process, id, checkpoint string, t float64) {
	s.Events = append(s.Events, Event{Kind: Saved, Process: process, At: at(t), Began: at(t), Run: job.Run{ID: id, Checkpoint: checkpoint}})
}

func (s *script) rest(from float64, processes ...string) {
	s.Rests = append(s.Rests, Rest{at(from), len(s.Events), processes})
}

// crashLoop has the run at 10 kill processes "a" to "d".
func (s *script) crashLoop() {
	s.run("a", 10, ends(Fatal, ""))
	for i, process := range []string{"b", "c", "d"} {
		s.run(process, 10, during(float64(20+10*i), float64(21+10*i)), recovered, ends(Fatal, ""))
	}
}

func (s *script) check() Report {
	slices.SortStableFunc(s.Events, func(a, b Event) int { return a.At.Compare(b.At) })
	return Check(s.History)
}
