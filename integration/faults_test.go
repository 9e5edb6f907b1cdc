//go:build unix

package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/proxy"
	"github.com/rota/rota/job"
)

// fault is a kind of fault that a storm mixes in.
type fault struct {
	name string
	// weight is how many of it each round holds.
	weight int
	// choose makes all random choices, so that they do not depend on timing.
	choose func(s *storm, random *rand.Rand) injection
}

// injection is one fault with its target chosen.
type injection struct {
	target string
	// needs are the locks to hold for as long as it lasts. Other faults overlap it freely.
	needs []lock
	// apply returns what undoes it, or nil.
	apply func() (undo func())
}

var faults = []fault{
	{"kill -9", 3, replaceBy((*replica).kill)},
	{"SIGTERM", 2, replaceBy((*replica).stop)},
	{"SIGSTOP", 2, func(s *storm, random *rand.Rand) injection {
		machine := pick(random, s.machines)
		return injection{machine.name, []lock{machine.process}, func() func() { return machine.replica.freeze() }}
	}},
	{"join", 1, func(s *storm, _ *rand.Rand) injection {
		return injection{s.spare.name, []lock{s.spare.process}, func() func() {
			s.startReplica(s.spare)
			return s.spare.replica.stop
		}}
	}},
	{"clock step", 2, stepClock},

	{"partition", 2, disturbLinks(proxy.Cut)},
	{"dropped replies", 1, disturbLinks(proxy.Faults{DropReplies: true})},
	{"held requests", 1, disturbLinks(proxy.Faults{Hold: true})},
	{"delay", 1, disturbLinks(proxy.Faults{Delay: 150 * time.Millisecond})},
	{"held requests, then kill -9", 1, holdThenKill},
	{"submitter's partition", 1, disturbSubmitter(proxy.Cut)},
	{"submitter's dropped replies", 1, disturbSubmitter(proxy.Faults{DropReplies: true})},
	{"submitter's held requests", 1, disturbSubmitter(proxy.Faults{Hold: true})},

	{"etcd member kill", 1, func(s *storm, random *rand.Rand) injection {
		m := pick(random, s.etcd.Members)
		return injection{m.Endpoint, []lock{s.members}, func() func() { return s.killMembers(m) }}
	}},
	{"etcd member freeze", 1, func(s *storm, random *rand.Rand) injection {
		m := pick(random, s.etcd.Members)
		return injection{m.Endpoint, []lock{s.members}, func() func() { return s.freezeMember(m) }}
	}},
	{"etcd restart", 1, func(s *storm, _ *rand.Rand) injection {
		return injection{"etcd", []lock{s.members}, func() func() { return s.killMembers(s.etcd.Members...) }}
	}},
	{"compaction", 1, func(s *storm, _ *rand.Rand) injection {
		return injection{"etcd", nil, func() func() {
			assert.True(s.T, clustertest.Poll(s.compact), "etcd took no compaction")
			return nil
		}}
	}},

	{"pause", 1, pauseOf(anyJob)},
	{"pause in a flow", 1, pauseOf(followUpJob)},
	{"schedule edit", 1, func(s *storm, random *rand.Rand) injection {
		scheduled := slices.DeleteFunc(slices.Clone(s.jobs), func(w testJob) bool { return len(w.Spec.After) > 0 })
		spec, period := pick(random, scheduled).Spec, pick(random, []string{"130ms", "300ms", "700ms", "1s"})
		return injection{spec.Name, nil, func() func() {
			s.override(ledger.Edit, spec.Name, rota.Override{Schedule: "@every " + period})
			return func() { s.override(ledger.Edit, spec.Name, rota.Override{Schedule: spec.Schedule}) }
		}}
	}},
	{"resize", 2, resizeOf(anyJob)},
	{"resize in a flow", 1, resizeOf(followUpJob)},
}

// jobPicker chooses a fault's job.
type jobPicker func(random *rand.Rand, jobs []testJob) job.Spec

func anyJob(random *rand.Rand, jobs []testJob) job.Spec { return pick(random, jobs).Spec }

func followUpJob(random *rand.Rand, jobs []testJob) job.Spec {
	return anyJob(random, slices.DeleteFunc(slices.Clone(jobs), func(w testJob) bool { return !w.inFollowUps() }))
}

func resizeOf(pickJob jobPicker) func(*storm, *rand.Rand) injection {
	return func(s *storm, random *rand.Rand) injection {
		spec := pickJob(random, s.jobs)
		shards := 1 + random.IntN(2*spec.Shards)
		return injection{spec.Name, nil, func() func() {
			s.override(resize, spec.Name, rota.Override{Shards: shards})
			return nil
		}}
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func replaceBy(end func(*replica)) func(*storm, *rand.Rand) injection {
	return func(s *storm, random *rand.Rand) injection {
		machine := pick(random, s.killable())
		return injection{machine.name, []lock{machine.process}, func() func() {
			end(machine.replica)
			return func() { s.startReplica(machine) }
		}}
	}
}

// stepClock moves a clock by an amount that a node tolerates, or by one that makes it give up its work.
func stepClock(s *storm, random *rand.Rand) injection {
	machine := pick(random, s.machines)
	step := pick(random, []time.Duration{300 * time.Millisecond, 2 * time.Second, 12 * time.Second})
	step *= pick(random, []time.Duration{1, -1})
	return injection{fmt.Sprint(machine.name, " by ", step), []lock{machine.process}, func() func() {
		machine.replica.ask(request{Step: step})
		return func() { machine.replica.ask(request{Step: -step}) }
	}}
}

func disturbLinks(with proxy.Faults) func(*storm, *rand.Rand) injection {
	return func(s *storm, random *rand.Rand) injection {
		machine := pick(random, s.machines)
		return machine.links.disturb(random, machine.name, machine.network, with)
	}
}

func disturbSubmitter(with proxy.Faults) func(*storm, *rand.Rand) injection {
	return func(s *storm, random *rand.Rand) injection {
		return s.submitter.links.disturb(random, "submitter", s.submitter.network, with)
	}
}

// disturb hits all of the links, or only the one to a single member.
func (l links) disturb(random *rand.Rand, target string, network lock, with proxy.Faults) injection {
	set := l.set
	if i := random.IntN(2 * len(l)); i < len(l) {
		set, target = l[i].Set, fmt.Sprint(target, " link ", i)
	}
	return injection{target, []lock{network}, func() func() {
		set(with)
		return func() { set(proxy.Faults{}) }
	}}
}

// holdThenKill makes stale writes a node's last, when nothing would cover them up.
func holdThenKill(s *storm, random *rand.Rand) injection {
	machine := pick(random, s.killable())
	link := pick(random, machine.links[:])
	return injection{machine.name, []lock{machine.process, machine.network}, func() func() {
		link.Set(proxy.Faults{Hold: true})
		return func() {
			link.Set(holdAndDropNew)
			time.Sleep(time.Second)
			machine.replica.kill()
			link.Set(proxy.Faults{})
			s.startReplica(machine)
		}
	}}
}

func pauseOf(pickJob jobPicker) func(*storm, *rand.Rand) injection {
	return func(s *storm, random *rand.Rand) injection { return s.pause(pickJob(random, s.jobs).Name) }
}

func (s *storm) pause(name string) injection {
	return injection{name, []lock{s.pauses}, func() func() {
		s.operate(ledger.Action{Kind: "call to pause", Target: name}, func(ctx context.Context, job string) error { return s.Pause(ctx, job) })
		end := s.begin(ledger.Pause, name)
		return func() {
			end()
			s.operate(ledger.Action{Kind: ledger.Resume, Target: name}, func(ctx context.Context, job string) error { return s.Resume(ctx, job) })
		}
	}}
}

// compact reports whether it dropped all of etcd's history.
func (s *storm) compact() bool {
	ctx, cancel := context.WithTimeout(s.Ctx, time.Second)
	defer cancel()
	// The put makes a revision that no earlier try can have compacted.
	resp, err := s.root.Put(ctx, "compacted", "")
	if err == nil {
		_, err = s.root.Compact(ctx, resp.Header.Revision)
	}
	return err == nil
}
