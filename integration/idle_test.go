//go:build unix

package integration

import (
	"slices"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
)

// goIdle ends all work, and stops every replica but the survivor. Whatever faults came before,
// the survivor then leads, owns every shard and runs nothing, so two idle states can be compared.
func (s *storm) goIdle() (resume func()) {
	s.submitter.cancelRecurring()
	all := slices.Concat(s.jobs, s.broadcasts)
	for _, j := range all {
		if len(j.Spec.After) == 0 {
			s.override(ledger.Edit, j.Spec.Name, rota.Override{Schedule: "@manual"})
		}
	}
	s.awaitNoWork()
	for _, m := range s.killable() {
		m.replica.stop()
	}
	s.await("the survivor to take everything", func() bool {
		jobs, err := s.Jobs(s.Ctx)
		return err == nil && s.survivor().ask(request{}).Leader && !slices.ContainsFunc(jobs, func(j rota.JobStatus) bool {
			return slices.ContainsFunc(s.Status(j.Spec.Name).Shards, func(shard rota.ShardStatus) bool { return shard.Node != s.survivor().name })
		})
	})
	s.awaitNoWork()

	return func() {
		for _, m := range s.killable() {
			s.startReplica(m)
		}
		for _, j := range all {
			s.operate(ledger.Action{Kind: ledger.Edit, Target: j.Spec.Name}, s.Restore)
		}
		s.rest()
	}
}

// awaitNoWork reruns what has failed, until nothing is running, due, requested or open.
func (s *storm) awaitNoWork() {
	s.await("all work to end", func() bool {
		jobs, err := s.Jobs(s.Ctx)
		idle := err == nil
		for _, listed := range jobs {
			name := listed.Spec.Name
			status := s.Status(name)
			open, err := s.OpenWindows(s.Ctx, name, rota.WindowFilter{})
			if len(open) > 0 && len(status.Requests) == 0 {
				s.rerunFailed(s.Client, name)
			}
			busy := slices.ContainsFunc(status.Shards, func(shard rota.ShardStatus) bool { return !shard.Next.IsZero() })
			idle = idle && err == nil && len(open)+len(status.Requests) == 0 && !busy
		}
		for _, r := range s.live() {
			idle = idle && r.ask(request{}).Running == 0
		}
		return idle && s.CountKeys("tasks/") == 0
	})
}
