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
	parsed, r := env.Job, &s.record
	switch {
	case !env.Wanted:
		return Action{Kind: Forget}
	case s.refused == parsed.Revision || parsed.Frozen || parsed.Deleting:
		return Action{}
	case s.ownership.StartRead():
		return Action{Kind: Read}
	case s.ownership.Taken():
		return Action{}
	case s.ownership.Absent():
		*r = newRecord(parsed)
	}
	if s.mustRelease(env) {
		return Action{}
	}
	claim, ok := s.ownership.Claim(env.Self, r.Owner, env.Alive)
	if !ok {
		return Action{}
	}
	if r.Owner != "" {
		s.recover(parsed, env.Now)
	}
	r.Token, s.dirty, s.node = 0, true, env.Node
	s.chooseNext(parsed)
	s.decide(env)
	action := s.write(env)
	action.Write.Acquire, action.Write.Claim = true, claim
	return action
}

// recover accounts for what a dead owner may have done without recording it.
func (s *Shard) recover(parsed *jobstate.Parsed, now time.Time) {
	r := &s.record
	// The leader chose Cut after this owner had died, so the owner cannot have started a run beyond it.
	beyondCut := r.Requested == nil && !parsed.Cut.IsZero() && r.Next.After(parsed.Cut)
	switch {
	case beyondCut:
	case !r.ownerCouldHaveStarted(now):
		r.ExemptFromCatchUp = r.ExemptFromCatchUp || !r.Next.IsZero() && !r.Next.After(now)
	case parsed.Spec.AtMostOnce:
		r.countCrash()
		suspicion, builds := r.Suspicion, r.Builds
		s.close(parsed, now, Attempt{Outcome: job.Lost, Started: r.Started, Error: "its node died during the run"}, nil)
		r.Suspicion, r.Builds = suspicion, builds
		r.Carried = true
	default:
		r.refundBuildTryUnlessBlamed()
		r.NotBefore = timeutil.OrElse(r.Crashed(now, parsed.Scatter(s.index, now.UnixNano())), r.NotBefore)
	}
	r.State, r.Started = Held, time.Time{}
}

// countCrash accounts for the death of the process during a run that is not recovered.
func (r *Record) countCrash() {
	r.refundBuildTryUnlessBlamed()
	r.Suspicion = r.AfterCrash()
}

func (r *Record) refundBuildTryUnlessBlamed() {
	if !r.Blamed() {
		r.refundBuildTry()
	}
}

// parks reports whether the run has crashed too often to be tried by this build.
// Each new build gets one try, in case it holds the fix.
func (r *Record) parks(build string) bool {
	return r.CrashedTooOften() && slices.Contains(strings.Fields(r.Builds), build)
}

// refundBuildTry gives a new build its one try back. The try is counted when the run is stored as started, but
// is only used up by a crash while the run is the only suspect.
func (r *Record) refundBuildTry() {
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

// admit reports whether crash isolation lets the pending run start, and returns the suspicion to store
// while it runs.
func (s *Shard) admit(env *Env) (_ failover.Suspicion, ok bool) {
	suspicion := s.record.Suspicion
	if !suspicion.Suspect() || env.Suspects == nil {
		return suspicion.During(failover.Overlap{}), true
	}
	overlap, ok := env.Suspects.Admit(suspicion)
	return suspicion.During(overlap), ok
}
