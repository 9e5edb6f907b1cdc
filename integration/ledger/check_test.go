package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

// Each history breaks one promise. Where a fault or a setting would excuse it, the
// same history must pass with that excuse added.
func TestBadHistories(t *testing.T) {
	for _, c := range []struct {
		name        string
		breaks      Promise
		bad, excuse func(*script)
	}{
		{"overlap", OneOwner, func(s *script) {
			s.run("a", 10, during(10, 16), ends(Interrupted, LeaseLost))
			s.note(Lapsed, "a", 16)
			s.run("b", 10, during(15, 17), recovered)
		}, func(s *script) { s.action(Freeze, "a", 11, 16) }},
		{"overlap with a node awake", OneOwner, func(s *script) {
			s.run("a", 10, during(10, 16))
			s.note(Lapsed, "a", 16)
			s.run("b", 10, during(15, 17), recovered)
		}, func(s *script) { s.action(Revoke, "etcd", 14, 15) }},
		{"carrying on after a thaw", OneOwner, func(s *script) {
			s.run("a", 10, during(10, 19))
			s.action(Freeze, "a", 11, 16)
			s.run("b", 10, during(15, 17), recovered)
		}, nil},
		{"overlap within a process", OneOwner, func(s *script) {
			s.run("a", 10, during(10, 21))
			s.action(Freeze, "a", 11, 20)
			s.run("a", 20, during(20, 22))
		}, nil},

		{"gap", NoGaps, func(s *script) { s.run("a", 10); s.run("a", 30) }, nil},
		{"gap after a crash", NoGaps, func(s *script) {
			s.run("a", 10)
			s.action(Kill, "a", 20, 20)
			s.run("b", 30)
		}, func(s *script) { s.Jobs[0].AtMostOnce = true }},
		{"at-most-once gap", NoGaps, func(s *script) {
			s.Jobs[0].AtMostOnce = true
			s.run("a", 10)
			s.run("a", 30)
		}, func(s *script) { s.note(Lapsed, "a", 20) }},
		{"windows overlap", NoGaps, func(s *script) { s.run("a", 10); s.run("a", 20, since(5)) }, nil},
		{"run dropped", NoGaps, func(s *script) {
			s.run("a", 10, neverEnds)
			s.action(Kill, "a", 11, 11)
			s.run("b", 20)
		}, func(s *script) { s.Jobs[0].AtMostOnce = true }},
		{"retry dropped", NoGaps, func(s *script) {
			s.Jobs[0].Retries = 1
			s.run("a", 10, ends(Failed, ""))
			s.run("a", 20)
		}, func(s *script) { s.run("a", 10, during(12, 13), attempt(2)) }},
		{"old shard stops short of a resize", NoGaps, func(s *script) {
			s.run("a", 10, of(0, 2))
			s.run("a", 10, of(1, 2))
			s.run("a", 20, of(0, 2))
			s.run("a", 30)
		}, func(s *script) { s.run("a", 20, of(1, 2)) }},
		{"new shard starts late", NoGaps, func(s *script) {
			s.run("a", 10)
			s.run("a", 20, of(0, 2))
			s.run("a", 30, of(1, 2))
		}, func(s *script) { s.run("a", 20, of(1, 2)) }},
		{"fire folded under CatchUpAll", NoGaps, func(s *script) {
			s.Jobs[0].CatchUp = job.CatchUpAll
			s.run("a", 10)
			s.run("a", 30, since(10), folded(1))
		}, func(s *script) { s.action(Resume, "j", 25, 25) }},

		{"repeat", BoundedRepeats, func(s *script) {
			s.run("a", 10)
			s.run("b", 10, during(15, 16), recovered)
		}, func(s *script) { s.action(Kill, "a", 11, 11) }},
		{"repeat after a clean stop", BoundedRepeats, func(s *script) {
			s.run("a", 10)
			s.action(Stop, "a", 11, 12)
			s.run("b", 10, during(15, 16), recovered)
		}, func(s *script) { s.note(Lapsed, "a", 12) }},
		{"repeat after another's crash", BoundedRepeats, func(s *script) {
			s.run("a", 10)
			s.action(Kill, "c", 11, 11)
			s.run("b", 10, during(15, 16), recovered)
		}, nil},
		{"two repeats for one lapse", BoundedRepeats, func(s *script) {
			s.run("a", 10)
			s.note(Lapsed, "a", 11)
			s.run("a", 10, during(12, 13), recovered)
			s.run("a", 10, during(14, 15), recovered)
		}, func(s *script) { s.note(Lapsed, "a", 13) }},
		{"repeat without Recovered", BoundedRepeats, func(s *script) {
			s.run("a", 10)
			s.action(Kill, "a", 11, 11)
			s.run("b", 10, during(15, 16))
		}, nil},
		{"repeat with another window", BoundedRepeats, func(s *script) {
			s.run("a", 10)
			s.action(Kill, "a", 11, 11)
			s.run("b", 10, during(15, 16), recovered, since(5))
		}, nil},
		{"at-most-once repeat", BoundedRepeats, func(s *script) {
			s.Jobs[0].AtMostOnce = true
			s.run("a", 10)
			s.action(Kill, "a", 11, 11)
			s.run("b", 10, during(15, 16), recovered)
		}, func(s *script) { s.Jobs[0].AtMostOnce = false }},
		{"Recovered for no reason", BoundedRepeats, func(s *script) {
			s.run("a", 10)
			s.run("b", 20, recovered)
		}, func(s *script) { s.action(Kill, "a", 12, 12) }},
		{"retry too many", BoundedRepeats, func(s *script) {
			s.run("a", 10, ends(Failed, ""))
			s.run("a", 10, during(12, 13), attempt(2))
		}, func(s *script) { s.Jobs[0].Retries = 1 }},
		{"checkpoint forgotten", BoundedRepeats, func(s *script) {
			s.run("a", 10, ends(Yielded, ""))
			s.save("a", "j/0/10", "2", 10.5)
			s.run("b", 10, during(12, 13), recovered, from("1"))
		}, nil},

		{"token kept by a new owner", Fencing, func(s *script) { s.run("a", 10); s.run("b", 20, token(1)) }, nil},
		{"woken with a timer due", Fencing, func(s *script) {
			s.action(Freeze, "a", 8, 17)
			s.run("b", 10, during(12, 13), recovered)
			s.run("a", 10, during(17, 18))
		}, func(s *script) { s.Actions[0].From = at(10) }},
		{"former owner's write accepted", Fencing, func(s *script) {
			s.run("a", 10, during(10, 17))
			s.action(Freeze, "a", 11, 16)
			s.run("b", 10, during(15, 17), recovered, from("1"))
			s.save("a", "j/0/10", "1", 16.5)
		}, nil},

		{"cancelled with the lease held", Undisturbed, func(s *script) {
			s.run("a", 10, ends(Interrupted, LeaseLost))
		}, func(s *script) { s.note(Lapsed, "a", 11) }},
		{"cancelled before the drain timeout", Undisturbed, func(s *script) {
			s.run("a", 10, ends(Interrupted, Shutdown))
			s.action(Stop, "a", 10.5, 11)
		}, func(s *script) { s.Actions[0].From = at(9) }},
		{"uneven spread", Undisturbed, func(s *script) {
			s.run("a", 10, of(0, 2))
			s.run("a", 10, of(1, 2))
			s.rest(5, "a", "b")
		}, func(s *script) { s.Rests[0].Processes = []string{"a"} }},

		{"two shard counts", OneShardCount, func(s *script) {
			s.run("a", 10, of(0, 2))
			s.run("a", 10, of(1, 3))
		}, nil},

		{"early", NeverEarly, func(s *script) { s.run("a", 10, during(9.999, 11)) }, func(s *script) {
			s.Events = append(s.Events, Event{Kind: Stepped, Process: "a", At: at(9.9), Step: -time.Second})
		}},

		{"fourth recovery", Contained, func(s *script) {
			s.crashLoop()
			s.run("e", 10, during(50, 51), recovered)
		}, func(s *script) { s.action(ResumeParked, "j", 45, 45) }},
		{"second try of a new build", Contained, func(s *script) {
			s.crashLoop()
			s.run("e", 10, during(50, 51), recovered, build("new"), ends(Fatal, ""))
			s.run("f", 10, during(60, 61), recovered, build("new"))
		}, func(s *script) { s.Events[len(s.Events)-2].Build = "newer" }},

		{"runs in a pause", Pauses, func(s *script) {
			s.action(Pause, "j", 5, 25)
			s.run("a", 10)
			s.run("a", 20)
		}, func(s *script) { s.Actions[0].To = at(15) }},
		{"shard left idle", Recovers, func(s *script) {
			s.run("a", 10, of(0, 2))
			s.run("a", 10, of(1, 2))
			s.run("a", 20, of(0, 2))
			s.rest(15, "a")
		}, func(s *script) { s.run("a", 20, of(1, 2)); s.Rests[0].Events += 2 }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScript()
			c.bad(s)
			s.requireBreaks(t, c.breaks, c.excuse)
		})
	}
}

func (s *script) requireBreaks(t *testing.T, promise Promise, excuse func(*script)) {
	t.Helper()
	report := s.check()
	require.NotEmpty(t, report.Violations)
	for _, v := range report.Violations {
		require.Equal(t, promise, v.Promise, v)
	}
	if excuse != nil {
		excuse(s)
		require.NoError(t, s.check().Err())
	}
}

func TestFailureShowsSeedAndHistory(t *testing.T) {
	s := newScript()
	s.run("a", 10)
	s.action(Kill, "a", 12, 12)
	s.run("b", 30)
	err := s.check().Err()
	for _, want := range []string{"seed 42", "no run covers (00:00:10.000, 00:00:20.000]", "* kill a", "b runs (00:00:20.000, 00:00:30.000]"} {
		require.ErrorContains(t, err, want)
	}
}
