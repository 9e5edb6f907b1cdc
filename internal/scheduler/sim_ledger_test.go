package scheduler_test

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// ledger judges one job, from its creation to its removal. It goes by what
// handlers saw, and by history for the runs that failed or never began.
type ledger struct {
	*world
	shards [mostShards]account
	// owed holds each shard's requested runs that have yet to close, in order.
	owed [mostShards][]*errand
	// latest is each shard's last attempt, of any cause.
	latest  [mostShards]*attempt
	history [mostShards]history
	// layouts holds the Shards that each fire was run with, and fires lists them.
	layouts map[int64]int
	fires   []time.Time
	// reset waives the promises about windows, as a Reset order does.
	reset bool
}

// account follows a shard's scheduled runs, or one requested run.
type account struct {
	last *attempt
	// covered is the end of the windows that succeeded or are in history, and is
	// zero before the first.
	covered time.Time
	// outdated is the last revision of the job that a run started under too late.
	outdated int64
	// kills counts the processes that last's run has killed, and killers lists the
	// builds that died recovering it.
	kills    int
	killers  []string
	unparked bool
}

func newLedger(w *world) *ledger { return &ledger{world: w, layouts: map[int64]int{}} }

func (l *ledger) ordered(shard int, kind scheduler.CommandKind) {
	l.reset = l.reset || kind == scheduler.Reset
	l.shards[shard].unparked = l.shards[shard].unparked || kind == scheduler.Unpark
}

func (s *account) killed(a *attempt) {
	if s.kills++; s.kills > 1 {
		s.killers = append(s.killers, a.node.build)
	}
}

func (l *ledger) started(a *attempt, rules *jobstate.Parsed) {
	l.totals.Runs++
	s := l.accountOf(a)
	l.checkOwner(a, l.latest[a.index])
	late := a.node.clock().Sub(a.ScheduledAt)
	if late < 0 {
		l.failf("P7: %s starts %v early", a.ID, -late)
	}
	l.checkRules(a, rules.ForShard(a.index), late)
	if !l.reset {
		if shards, seen := l.layouts[a.ScheduledAt.UnixMicro()]; !seen {
			l.layouts[a.ScheduledAt.UnixMicro()], l.fires = a.Shards, append(l.fires, a.ScheduledAt)
		} else if shards != a.Shards {
			l.failf("P6: %s sees %d shards, and a sibling saw %d", a.ID, a.Shards, shards)
		}
		if s.last != nil && s.last.ID == a.ID {
			l.checkRepeat(a, s)
		} else {
			l.checkFirst(a, s)
		}
	}
	s.last, l.latest[a.index], a.account = a, a, s
}

// checkRules checks a start against the spec, as its node knows it.
func (l *ledger) checkRules(a *attempt, rules *jobstate.Parsed, late time.Duration) {
	spec, s := &rules.Spec, &l.shards[a.index]
	exempt := a.Run.Cause != job.Scheduled || a.Recovered || a.Attempt > 1 || a.ScheduledAt.Equal(rules.Cut)
	undisturbed := len(rules.Pauses) == 0 && rules.LastEdit().IsZero() && !l.reset
	switch {
	case rules.Paused() && (a.Run.Cause == job.Scheduled || a.Run.Cause == job.FollowUp):
		l.failf("%s starts on a node that knows of the pause", a.ID)
	case spec.MaxLateness > 0 && !exempt && late > spec.MaxLateness+spec.Jitter:
		l.failf("%s starts %v late, past its MaxLateness", a.ID, late)
	case spec.CatchUp == job.CatchUpAll && spec.MaxLateness == 0 && undisturbed && a.Folded > 0:
		l.failf("%s folds %d fires, though each is owed a run", a.ID, a.Folded)
	case rules.Revision == s.outdated:
		l.failf("%s is the second run to start since the job changed, under its old rules", a.ID)
	case rules.Revision != l.etcd.jobRevision():
		s.outdated = rules.Revision
	}
}

func (l *ledger) checkOwner(a, last *attempt) {
	if owner := l.etcd.records[a.index].Owner; owner != a.life.lease || !l.etcd.registered(owner) {
		l.failf("P1: %s starts %s without owning it", a.life.lease, a.ID)
	}
	for _, n := range l.nodes {
		other := n.shards[a.index].attempt
		if other != nil && (n == a.node || other.Ending.Cause == nil && n.frozenUntil < l.now) {
			l.failf("P1: %s starts while %s runs %s", a.ID, n.name, other.ID)
		}
	}
	if last != nil && (a.Token < last.Token || a.Token == last.Token && a.life != last.life) {
		l.failf("P4: %s has token %d after %d", a.ID, a.Token, last.Token)
	}
}

func (l *ledger) checkFirst(a *attempt, s *account) {
	if a.Run.Cause == job.Scheduled {
		l.checkWindow(s, a.Since, a.ScheduledAt)
	}
	if a.Attempt != 1 || a.Checkpoint != "" {
		l.failf("%s begins at attempt %d with checkpoint %q", a.ID, a.Attempt, a.Checkpoint)
	}
	s.kills, s.killers = 0, nil
}

// end returns where the shard's next window must begin, or zero for anywhere.
func (s *account) end() time.Time {
	if a := s.last; a != nil && a.returned && a.Err == nil && a.ScheduledAt.After(s.covered) {
		s.covered = a.ScheduledAt
	}
	if s.covered.IsZero() && s.last != nil {
		return s.last.Since
	}
	return s.covered
}

func (l *ledger) checkWindow(s *account, since, through time.Time) {
	if end := s.end(); !since.Before(through) || !end.IsZero() && !since.Equal(end) {
		l.failf("P2: the window (%v, %v] follows one that ended at %v", since, through, end)
	}
	if s.last != nil && !through.After(s.last.ScheduledAt) {
		l.failf("P3: the run for %v comes after %s", through, s.last.ID)
	}
}

func (l *ledger) checkRepeat(a *attempt, s *account) {
	last := s.last
	_, unrevoked := l.etcd.expiries[last.life.lease]
	expired := unrevoked && !l.etcd.registered(last.life.lease)
	failed := last.returned && last.Err != nil
	yielded := errors.Is(last.Err, job.ErrYield)
	interrupted := failed && (errors.Is(last.Ending.Cause, job.ErrLeaseLost) || errors.Is(last.Ending.Cause, job.ErrShutdown))
	switch {
	case !a.Since.Equal(last.Since):
		l.failf("P2: %s is repeated with another window", a.ID)
	case a.Checkpoint < last.saved:
		l.failf("%s has checkpoint %q, though %q was saved", a.ID, a.Checkpoint, last.saved)
	case s.kills > failover.MaxRecoveries && slices.Contains(s.killers, a.node.build) && !l.shards[a.index].unparked:
		l.failf("P8: %s starts after killing %d processes", a.ID, s.kills)
	case a.Attempt != last.Attempt:
		l.totals.Retries++
		if a.Attempt != last.Attempt+1 || a.Attempt > l.spec.Retries+1 || !failed || job.IsPermanent(last.Err) {
			l.failf("%s makes attempt %d after attempt %d ended with %v", a.ID, a.Attempt, last.Attempt, last.Err)
		}
	case !a.Recovered:
		l.failf("P3: %s is repeated without Recovered", a.ID)
	case l.spec.AtMostOnce && !yielded:
		l.failf("P3: %s is repeated, though at most once", a.ID)
	case !expired && !interrupted && !yielded:
		l.failf("P3: %s is repeated with no crash, lapse or drain timeout", a.ID)
	default:
		l.totals.Repeats++
	}
}

// resized checks that the old shards all ended where the new ones begin.
func (l *ledger) resized(shards int, since time.Time) {
	l.totals.Resizes++
	for i := range l.shards {
		s := &l.shards[i]
		if i < shards && !l.reset && !s.end().Equal(since) {
			l.failf("P2: old shard %d ends at %v, and the new ones begin at %v", i, s.end(), since)
		}
		if len(l.owed[i]) > 0 {
			l.failf("old shard %d ends with a requested run still to make", i)
		}
		if slices.Contains(l.etcd.job.PausedShards(shards), i) {
			l.failf("the layout changes under the pause of shard %d", i)
		}
		l.checkLastTally(i, &l.etcd.records[i].Record)
		s.covered, l.history[i] = since, history{}
	}
}

// written checks a write that etcd has accepted, and takes its notes.
func (l *ledger) written(lease string, shard int, was *scheduler.Record, write *scheduler.Write) {
	l.totals.Writes++
	r, s := &write.Record, &l.shards[shard]
	l.checkRecord(r)
	if fast := r.AppendJSON(nil); l.totals.Writes%8 == 0 && string(fast) != string(mustJSON(r)) {
		l.failf("%s is written as %s", mustJSON(r), fast)
	}
	notes := slices.DeleteFunc(slices.Clone(write.History), func(n scheduler.HistoryEntry) bool { return n.Recent != "" })
	switch {
	case l.etcd.job == nil:
		l.failf("%s writes shard %d of a job that is gone", lease, shard)
	case write.Acquire && was.Owner != lease && l.etcd.registered(was.Owner):
		l.failf("P1: %s takes shard %d from %s, which is alive", lease, shard, was.Owner)
	case !write.Acquire && (was.Owner != lease || was.Token != r.Token):
		l.failf("P4: %s overwrites shard %d of %q", lease, shard, was.Owner)
	case !l.reset && !was.Fresh && r.Since.Before(was.Since):
		l.failf("shard %d's Since moves back", shard)
	case r.Failures+r.Skips+r.RequestedSuccesses != was.Failures+was.Skips+was.RequestedSuccesses+len(notes):
		l.failf("shard %d's counts do not match its notes", shard)
	case r.State == scheduler.Parked && was.State != scheduler.Parked:
		l.totals.Parked++
	}
	l.checkHistory(shard, was, write)
	for _, note := range notes {
		if note.Outcome == job.Missed {
			l.totals.Skips++
			continue
		}
		if note.Outcome == job.Lost {
			l.totals.Lost++
			l.checkLost(shard, &note)
		}
		if note.Cause != job.Scheduled {
			continue
		}
		if a := s.last; !l.reset && (a == nil || !a.ScheduledAt.Equal(note.ScheduledAt) || !a.Since.Equal(note.Since)) {
			l.checkWindow(s, note.Since, note.ScheduledAt)
		}
		s.covered = note.ScheduledAt
	}
}

// checkLost checks that a job which may repeat runs loses only one that has yielded to a
// resize, or the last of its schedule if that was skipped or reset.
func (l *ledger) checkLost(shard int, note *scheduler.HistoryEntry) {
	a := l.latest[shard]
	neverStarted := a == nil || !a.ScheduledAt.Equal(note.ScheduledAt)
	if l.spec.AtMostOnce || (neverStarted || l.reset) && strings.Contains(note.Error, "no later run") {
		return
	}
	l.totals.GivenUp++
	if a == nil || !errors.Is(a.Err, job.ErrYield) {
		l.failf("shard %d gives up a run that has not yielded", shard)
	}
}

// checkRecord checks what must be true of a record at any moment.
func (l *ledger) checkRecord(r *scheduler.Record) {
	going := r.State == scheduler.Running || r.State == scheduler.Stuck
	var wrong string
	var carried scheduler.Pending
	if r.Carried {
		carried.Suspicion, carried.Builds = r.Suspicion, r.Builds
	}
	switch {
	case r.Since.IsZero() && r.After.IsZero():
		wrong = "it does not say where the shard stands"
	case r.Next.IsZero() && (r.Pending != carried || r.State != scheduler.Held):
		wrong = "it describes a run that it does not name"
	case r.Requested == nil && !r.Next.IsZero() && (r.Since.IsZero() || !r.Next.After(r.Since)):
		wrong = "Next is not after Since"
	case r.Requested != nil && (r.State == scheduler.Ready || r.State == scheduler.Waiting):
		wrong = "a requested run may start unrecorded"
	case going == r.Started.IsZero():
		wrong = "Started does not match the state"
	case r.Owner == "" && r.State != scheduler.Held:
		wrong = "it is released but not held"
	case r.Crashes > 0 && !r.MayHaveStarted && !r.Carried, r.Checkpoint != "" && !going && !r.Pinned():
		wrong = "a run that has begun is not pinned"
	case r.State == scheduler.Parked && r.Crashes <= failover.MaxRecoveries:
		wrong = "it is parked too soon"
	case r.Since.Location() != time.UTC || r.Next.Location() != time.UTC:
		wrong = "a time is not in UTC"
	default:
		return
	}
	l.failf("bad record: %s: %s", wrong, mustJSON(r))
}
