package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// acquire works towards owning the shard.
func (s *Shard) acquire(env *Env) Action {
	rules, r := env.Job, &s.record
	switch {
	case !env.Wanted:
		return Action{Kind: Forget}
	case s.refused == rules.Revision || rules.Frozen || rules.Deleting:
		return Action{}
	case s.ownership.StartRead():
		return Action{Kind: Read}
	case s.ownership.Taken():
		return Action{}
	case s.ownership.Absent():
		*r = newRecord(rules)
	}
	if s.mustRelease(env) {
		return Action{}
	}
	claim, ok := s.ownership.Claim(env.Self, r.Owner, env.Alive)
	if !ok {
		return Action{}
	}
	if r.Owner != "" {
		s.recover(rules, env.Now)
	}
	r.Token, s.dirty, s.node = 0, true, env.Node
	s.chooseNext(rules)
	s.decide(env)
	action := s.write(env)
	action.Write.Acquire, action.Write.Claim = true, claim
	return action
}

// recover accounts for what a dead owner may have done without recording it.
func (s *Shard) recover(rules *jobstate.Parsed, now time.Time) {
	r := &s.record
	// The leader fixed Cut after this owner died, and saw no doubt beyond it.
	beyondCut := r.Requested == nil && !rules.Cut.IsZero() && r.Next.After(rules.Cut)
	switch {
	case beyondCut:
	case !r.ownerCouldHaveStarted(now):
		r.ExemptFromCatchUp = r.ExemptFromCatchUp || !r.Next.IsZero() && !r.Next.After(now)
	case rules.Spec.AtMostOnce:
		r.countCrash()
		suspicion, builds := r.Suspicion, r.Builds
		s.close(rules, now, Attempt{Outcome: job.Lost, Started: r.Started, Error: "its node died during the run"}, nil)
		r.Suspicion, r.Builds = suspicion, builds
		r.Carried = true
	default:
		r.refundUnblamedTry()
		r.NotBefore = timeutil.OrElse(r.Crashed(now, rules.Scatter(s.index, now.UnixNano())), r.NotBefore)
	}
	r.State, r.Started = Held, time.Time{}
}

// countCrash accounts for the death of the process during a run that is not recovered.
func (r *Record) countCrash() {
	r.refundUnblamedTry()
	r.Suspicion = r.AfterCrash()
}

func (r *Record) refundUnblamedTry() {
	if !r.Blamed() {
		r.refundTry()
	}
}

// parks reports whether the run has crashed too often to be tried by this build.
// Each new build gets one try, in case it holds the fix.
func (r *Record) parks(build string) bool {
	return r.CrashedTooOften() && slices.Contains(strings.Fields(r.Builds), build)
}

// refundTry takes back the try that a new build was charged when the run was
// written as started. Only a crash while it is the only suspect spends the try.
func (r *Record) refundTry() {
	if r.CrashedTooOften() && !r.Started.IsZero() {
		r.Builds = r.Builds[:max(0, strings.LastIndexByte(r.Builds, ' '))]
	}
}

func (r *Record) addBuild(build string) {
	const keep = 8
	builds := strings.Fields(r.Builds)
	if !slices.Contains(builds, build) {
		r.Builds = strings.Join(append(builds[max(0, len(builds)+1-keep):], build), " ")
	}
}

// admit reports whether the named run may go as far as other suspects are concerned,
// and returns the suspicion to store while it does.
func (s *Shard) admit(env *Env) (_ failover.Suspicion, ok bool) {
	suspicion := s.record.Suspicion
	if !suspicion.Suspect() || env.Suspects == nil {
		return suspicion.During(failover.Overlap{}), true
	}
	overlap, ok := env.Suspects.Admit(suspicion)
	return suspicion.During(overlap), ok
}
