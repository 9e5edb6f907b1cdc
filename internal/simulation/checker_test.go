package simulation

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

// checker judges one job, from its creation to its removal. It goes by what
// handlers saw, and by history for the runs that failed or never began.
type checker struct {
	*world
	shards [mostShards]account
	// requested holds each shard's requested runs that have yet to close, in order.
	requested [mostShards][]*requestedRun
	// latest is each shard's last attempt, of any cause.
	latest  [mostShards]*attempt
	history [mostShards]history
	// layouts holds the Shards that each scheduled time was run with, and times lists them.
	layouts map[int64]int
	times   []time.Time
	// reset waives the promises about windows, as a Reset command does.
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

func newChecker(w *world) *checker { return &checker{world: w, layouts: map[int64]int{}} }

func (c *checker) commanded(shard int, kind scheduler.CommandKind) {
	c.reset = c.reset || kind == scheduler.Reset
	c.shards[shard].unparked = c.shards[shard].unparked || kind == scheduler.Unpark
}

func (s *account) killed(a *attempt) {
	if s.kills++; s.kills > 1 {
		s.killers = append(s.killers, a.node.build)
	}
}

func (c *checker) started(a *attempt, parsed *jobstate.Parsed) {
	c.totals.Runs++
	s := c.accountOf(a)
	c.checkOwner(a, c.latest[a.index])
	late := a.node.clock().Sub(a.ScheduledAt)
	if late < 0 {
		c.failf("P7: %s starts %v early", a.ID, -late)
	}
	c.checkSpec(a, parsed.ForShard(a.index), late)
	if !c.reset {
		if shards, seen := c.layouts[a.ScheduledAt.UnixMicro()]; !seen {
			c.layouts[a.ScheduledAt.UnixMicro()], c.times = a.Shards, append(c.times, a.ScheduledAt)
		} else if shards != a.Shards {
			c.failf("P6: %s sees %d shards, and a sibling saw %d", a.ID, a.Shards, shards)
		}
		if s.last != nil && s.last.ID == a.ID {
			c.checkRepeat(a, s)
		} else {
			c.checkFirst(a, s)
		}
	}
	s.last, c.latest[a.index], a.account = a, a, s
}

// checkSpec checks a start against the spec, as its node knows it.
func (c *checker) checkSpec(a *attempt, parsed *jobstate.Parsed, late time.Duration) {
	spec, s := &parsed.Spec, &c.shards[a.index]
	exempt := a.Cause != job.Scheduled || a.Recovered || a.Attempt > 1 || a.ScheduledAt.Equal(parsed.Cut)
	undisturbed := len(parsed.Pauses) == 0 && parsed.LastEdit().IsZero() && !c.reset
	switch {
	case parsed.Paused() && (a.Cause == job.Scheduled || a.Cause == job.FollowUp):
		c.failf("%s starts on a node that knows of the pause", a.ID)
	case spec.MaxLateness > 0 && !exempt && late > spec.MaxLateness+spec.Jitter:
		c.failf("%s starts %v late, past its MaxLateness", a.ID, late)
	case spec.CatchUp == job.CatchUpAll && spec.MaxLateness == 0 && undisturbed && a.Folded > 0:
		c.failf("%s folds %d times, though each is requested a run", a.ID, a.Folded)
	case parsed.Revision == s.outdated:
		c.failf("%s is the second run to start since the job changed, under its old parsed", a.ID)
	case parsed.Revision != c.etcd.jobRevision(jobName):
		s.outdated = parsed.Revision
	}
}

func (c *checker) checkOwner(a, last *attempt) {
	if owner := c.etcd.records[a.index].Owner; owner != a.lease || !c.etcd.registered(owner) {
		c.failf("P1: %s starts %s without owning it", a.lease, a.ID)
	}
	if other := c.overlapping(a); other != nil {
		c.failf("P1: %s starts while %s runs %s", a.ID, other.node.name, other.ID)
	}
	if last != nil && (a.Token < last.Token || a.Token == last.Token && a.lease != last.lease) {
		c.failf("P4: %s has token %d after %d", a.ID, a.Token, last.Token)
	}
}

func (c *checker) checkFirst(a *attempt, s *account) {
	if a.Cause == job.Scheduled {
		c.checkWindow(s, a.Since, a.ScheduledAt)
	}
	if a.Attempt != 1 || a.Checkpoint != "" {
		c.failf("%s begins at attempt %d with checkpoint %q", a.ID, a.Attempt, a.Checkpoint)
	}
	s.kills, s.killers = 0, nil
}

// end returns where the shard's next window must begin, or zero for anywhere.
func (s *account) end() time.Time {
	if a := s.last; a != nil && a.returned && a.err == nil && a.ScheduledAt.After(s.covered) {
		s.covered = a.ScheduledAt
	}
	if s.covered.IsZero() && s.last != nil {
		return s.last.Since
	}
	return s.covered
}

func (c *checker) checkWindow(s *account, since, through time.Time) {
	if end := s.end(); !since.Before(through) || !end.IsZero() && !since.Equal(end) {
		c.failf("P2: the window (%v, %v] follows one that ended at %v", since, through, end)
	}
	if s.last != nil && !through.After(s.last.ScheduledAt) {
		c.failf("P3: the run for %v comes after %s", through, s.last.ID)
	}
}

func (c *checker) checkRepeat(a *attempt, s *account) {
	last := s.last
	failed, yielded := last.err != nil, errors.Is(last.err, job.ErrYield)
	switch {
	case !a.Since.Equal(last.Since):
		c.failf("P2: %s is repeated with another window", a.ID)
	case a.Checkpoint < last.saved:
		c.failf("%s has checkpoint %q, though %q was saved", a.ID, a.Checkpoint, last.saved)
	case s.kills > failover.MaxRecoveries && slices.Contains(s.killers, a.node.build) && !c.shards[a.index].unparked:
		c.failf("P8: %s starts after killing %d processes", a.ID, s.kills)
	case a.Attempt != last.Attempt:
		c.totals.Retries++
		if a.Attempt != last.Attempt+1 || a.Attempt > c.spec.Retries+1 || !failed || job.IsPermanent(last.err) {
			c.failf("%s makes attempt %d after attempt %d ended with %v", a.ID, a.Attempt, last.Attempt, last.err)
		}
	case !a.Recovered:
		c.failf("P3: %s is repeated without Recovered", a.ID)
	case c.spec.AtMostOnce && !yielded:
		c.failf("P3: %s is repeated, though at most once", a.ID)
	case !last.mayBeRepeated():
		c.failf("P3: %s is repeated with no crash, lapse or drain timeout", a.ID)
	default:
		c.totals.Repeats++
	}
}

// resized checks that the old shards all ended where the new ones begin.
func (c *checker) resized(shards int, since time.Time) {
	c.totals.Resizes++
	for i := range c.shards {
		s := &c.shards[i]
		if i < shards && !c.reset && !s.end().Equal(since) {
			c.failf("P2: old shard %d ends at %v, and the new ones begin at %v", i, s.end(), since)
		}
		if len(c.requested[i]) > 0 {
			c.failf("old shard %d ends with a requested run still to make", i)
		}
		if slices.Contains(c.etcd.job.PausedShards(shards), i) {
			c.failf("the layout changes under the pause of shard %d", i)
		}
		c.checkLastRecent(i, &c.etcd.records[i])
		s.covered, c.history[i] = since, history{}
	}
}

// written checks a write that etcd has accepted, and takes its entries.
func (c *checker) written(lease string, shard int, was *scheduler.Record, write *scheduler.Write) {
	c.totals.Writes++
	r, s := &write.Record, &c.shards[shard]
	c.checkRecord(r)
	if fast := r.AppendJSON(nil); c.totals.Writes%8 == 0 && string(fast) != string(mustJSON(r)) {
		c.failf("%s is written as %s", mustJSON(r), fast)
	}
	entries := slices.DeleteFunc(slices.Clone(write.History), func(n scheduler.HistoryEntry) bool { return n.Recent != "" })
	switch {
	case c.etcd.job == nil:
		c.failf("%s writes shard %d of a job that is gone", lease, shard)
	case write.Acquire && was.Owner != lease && c.etcd.registered(was.Owner):
		c.failf("P1: %s takes shard %d from %s, which is alive", lease, shard, was.Owner)
	case !write.Acquire && (was.Owner != lease || was.Token != r.Token):
		c.failf("P4: %s overwrites shard %d of %q", lease, shard, was.Owner)
	case !c.reset && !was.Fresh && r.Since.Before(was.Since):
		c.failf("shard %d's Since moves back", shard)
	case r.Failures+r.Skips+r.RequestedSuccesses != was.Failures+was.Skips+was.RequestedSuccesses+len(entries):
		c.failf("shard %d's counts do not match its entries", shard)
	case r.State == scheduler.Parked && was.State != scheduler.Parked:
		c.totals.Parked++
	}
	// A crash beside another suspect proves nothing, so the count of those that it caused starts over.
	if a := c.latest[shard]; a != nil && r.Uncounted > was.Uncounted && !was.CrashedTooOften() {
		a.account.kills = min(a.account.kills, 2)
	}
	c.checkHistory(shard, was, write)
	for _, entry := range entries {
		if entry.Outcome == job.Missed {
			c.totals.Skips++
			continue
		}
		if entry.Outcome == job.Lost {
			c.totals.Lost++
			c.checkLost(shard, &entry)
		}
		if entry.Cause != job.Scheduled {
			continue
		}
		if a := s.last; !c.reset && (a == nil || !a.ScheduledAt.Equal(entry.ScheduledAt) || !a.Since.Equal(entry.Since)) {
			c.checkWindow(s, entry.Since, entry.ScheduledAt)
		}
		s.covered = entry.ScheduledAt
	}
}

// checkLost checks that a job which may repeat runs loses only one that has yielded to a
// resize, or the last of its schedule if that was skipped or reset.
func (c *checker) checkLost(shard int, entry *scheduler.HistoryEntry) {
	a := c.latest[shard]
	neverStarted := a == nil || !a.ScheduledAt.Equal(entry.ScheduledAt)
	if c.spec.AtMostOnce || (neverStarted || c.reset) && strings.Contains(entry.Error, "no later run") {
		return
	}
	c.totals.GivenUp++
	if a == nil || !errors.Is(a.err, job.ErrYield) {
		c.failf("shard %d gives up a run that has not yielded", shard)
	}
}

// checkRecord checks what must be true of a record at any moment.
func (c *checker) checkRecord(r *scheduler.Record) {
	running := r.State == scheduler.Running || r.State == scheduler.Stuck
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
	case running == r.Started.IsZero():
		wrong = "Started does not match the state"
	case r.Owner == "" && r.State != scheduler.Held:
		wrong = "it is released but not held"
	case r.Crashes > 0 && !r.MayHaveStarted && !r.Carried, r.Checkpoint != "" && !running && !r.Pinned():
		wrong = "a run that has begun is not pinned"
	case r.State == scheduler.Parked && r.Crashes <= failover.MaxRecoveries:
		wrong = "it is parked too soon"
	case r.Since.Location() != time.UTC || r.Next.Location() != time.UTC:
		wrong = "a time is not in UTC"
	default:
		return
	}
	c.failf("bad record: %s: %s", wrong, mustJSON(r))
}
