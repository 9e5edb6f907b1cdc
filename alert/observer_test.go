package alert

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // These tests mostly wait.
	os.Exit(m.Run())
}

// fixture is a cluster, and an observer that checks only when it is told to.
type fixture struct {
	*rotatest.Cluster
	t        *testing.T
	observer *observer
}

func register(spec job.Spec, handler job.Handler) rotatest.Setup {
	return func(n *rota.Node) error { return n.Register(spec, handler) }
}

func newFixture(t *testing.T, nodes int, setup rotatest.Setup) *fixture {
	t.Parallel()
	cluster := rotatest.Options{Time: time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC)}.Start(t, nodes, setup)
	s := &fixture{Cluster: cluster, t: t}
	s.restart()
	return s
}

func (s *fixture) restart() {
	config, err := Config{}.complete()
	require.NoError(s.t, err)
	s.observer = newObserver(s.Client, config)
}

// check returns the lines of the alerts that one check raises.
func (s *fixture) check() (lines []string) {
	s.observer.check(s.t.Context())
	require.Zero(s.t, s.observer.failingSince)
	message := s.observer.backlog.next("")
	s.observer.backlog.delivered(message)
	for _, a := range message.Alerts {
		lines = append(lines, a.String())
	}
	return lines
}

// expect makes one check, whose alerts must match the patterns.
func (s *fixture) expect(patterns ...string) {
	s.t.Helper()
	lines := s.check()
	require.Len(s.t, lines, len(patterns))
	for i, pattern := range patterns {
		require.Regexp(s.t, pattern, lines[i])
	}
}

func (s *fixture) awaitShard(name, what string, done func(rota.ShardStatus) bool) {
	s.t.Helper()
	s.WaitUntil(what, func() bool {
		status, err := s.Client.Job(s.t.Context(), name)
		return err == nil && slices.ContainsFunc(status.Shards, done)
	})
}

const hourly = "0 0 * * * ?"

func succeed(context.Context, job.Run) error { return nil }

func hang(ctx context.Context, _ job.Run) error {
	<-ctx.Done()
	return ctx.Err()
}

func failAt(hours ...int) job.Handler {
	return func(_ context.Context, run job.Run) error {
		if run.Shard == run.Shards-1 && slices.Contains(hours, run.ScheduledAt.Hour()) {
			return fmt.Errorf("no luck at %d", run.ScheduledAt.Hour())
		}
		return nil
	}
}

func TestFailuresThatASuccessHasHiddenAreReportedOnce(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "settle", Schedule: hourly, Shards: 2}, failAt(1, 2, 4)))
	s.expect()
	for hour := 1; hour <= 3; hour++ {
		s.AdvanceToFire("settle")
		s.WaitEnded(2 * hour)
	}
	s.expect(`^FAILED settle, shard 1, 2 runs: shard 1's run for 2030-01-01T02:00:00Z: no luck at 2$`)
	s.expect()

	// This failure comes and goes while no monitor runs.
	for hour := 4; hour <= 5; hour++ {
		s.AdvanceToFire("settle")
		s.WaitEnded(2 * hour)
	}
	s.restart()
	s.expect(`^FAILED settle, shard 1, 3 runs: .* no luck at 4$`)
	s.expect()

	_, err := s.Client.Rerun(t.Context(), "settle", rota.Rerun{})
	require.NoError(t, err)
	s.WaitEnded(11)
	s.expect(`^FAILED settle, shard 1, 1 run: .* no luck at 4$`)

	_, err = s.Client.Dismiss(t.Context(), "settle", rota.Dismissal{})
	require.NoError(t, err)
	s.restart()
	s.expect()
}

func TestASupersededFailureIsReportedOnce(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "refresh", Schedule: hourly, Supersede: true}, failAt(1, 3)))
	s.expect()
	for hour, alerts := range [][]string{nil, {`1 run: .* no luck at 1$`}, {`1 run: .* no luck at 3$`}, {}} {
		s.AdvanceToFire("refresh")
		s.WaitEnded(hour + 1)
		if alerts != nil {
			s.expect(alerts...)
		}
	}
}

func TestAFailureSurvivesAResize(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "settle", Schedule: hourly}, failAt(1, 2)))
	s.AdvanceToFire("settle")
	s.WaitEnded(1)
	s.expect(`1 run: .* no luck at 1$`)
	s.AdvanceToFire("settle")
	s.WaitEnded(2)
	require.NoError(t, s.Client.Override(t.Context(), "settle", rota.Override{Shards: 3}))
	s.awaitShard("settle", "the resize is done", func(shard rota.ShardStatus) bool { return shard.Shard == 2 && shard.Node != "" })
	s.expect(`1 run: .* no luck at 2$`)
	s.expect()
}

func TestABroadcastFailsOnEachNode(t *testing.T) {
	s := newFixture(t, 2, register(job.Spec{Name: "refresh", Schedule: hourly, Broadcast: true}, func(context.Context, job.Run) error {
		return errors.New("no cache")
	}))
	s.expect()
	s.AdvanceToFire("refresh")
	s.WaitEnded(2)
	s.WaitUntil("both have told etcd", func() bool {
		status, err := s.Client.Job(t.Context(), "refresh")
		return err == nil && len(status.Shards) == 2 && status.Shards[0].Failures+status.Shards[1].Failures == 2
	})
	s.expect(`^FAILED refresh, .*2 runs: .*no cache$`)
	s.Nodes()[0].Stop()
	s.expect()
	s.Nodes()[0].Stop()
	s.expect()
	s.Advance(time.Minute)
	s.expect(`^NO NODE refresh`)
}

func TestOverdueWithEveryWorkerDown(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "settle", Schedule: hourly, Shards: 2}, succeed))
	s.Nodes()[0].Stop()
	s.expect()
	s.Advance(time.Hour)
	s.expect()
	s.expect(`^OVERDUE settle, shards 0 1: a run was due at 2030-01-01T01:00:00Z, .*"no node"$`)
	s.expect()
	s.Advance(4 * time.Hour)
	s.expect(`^OVERDUE settle`)

	s.Add()
	s.WaitEnded(2)
	s.expect()
	s.expect(`^RESOLVED \(overdue\) settle$`)
	s.expect()
}

func TestADeployInMidRunRaisesNothing(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "export", Schedule: hourly}, func(ctx context.Context, _ job.Run) error {
		select {
		case <-job.Yielding(ctx):
			return job.ErrYield
		case <-ctx.Done():
			return ctx.Err()
		}
	}))
	running := func(shard rota.ShardStatus) bool { return shard.State == rota.ShardRunning }
	s.AdvanceToFire("export")
	s.awaitShard("export", "it runs", running)
	s.Advance(10 * time.Minute)
	s.expect()
	for range 2 {
		s.Nodes()[0].Stop()
		s.awaitShard("export", "it seems overdue between owners", func(shard rota.ShardStatus) bool { return shard.Overdue })
		s.expect()
		s.Add()
		s.awaitShard("export", "it runs", running)
		s.expect()
	}
}

func TestALostRun(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "pay", Schedule: hourly, AtMostOnce: true}, hang))
	s.expect()
	s.AdvanceToFire("pay")
	s.WaitStarted(1)
	s.Nodes()[0].Crash()
	s.Add()
	s.awaitShard("pay", "the run is closed", func(shard rota.ShardStatus) bool { return shard.Failures == 1 })
	s.expect(`^LOST pay, shard 0, 1 run: .*its node died`)
}

func TestAParkedRun(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "poison", Schedule: hourly}, hang))
	s.AdvanceToFire("poison")
	for crashes := 1; crashes <= 4; crashes++ {
		s.WaitStarted(crashes)
		s.Nodes()[0].Crash()
		s.Add()
		s.Advance(time.Minute)
	}
	s.awaitShard("poison", "it is parked", func(shard rota.ShardStatus) bool { return shard.State == rota.ShardParked })
	s.expect()
	s.expect(`^PARKED poison, shard 0: the run for 2030-01-01T01:00:00Z`)
}

func TestAStuckRun(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "deaf", Schedule: hourly, Timeout: time.Millisecond}, func(context.Context, job.Run) error {
		<-t.Context().Done()
		return nil
	}))
	s.AdvanceToFire("deaf")
	s.awaitShard("deaf", "it is stuck", func(shard rota.ShardStatus) bool { return shard.State == rota.ShardStuck })
	s.expect()
	s.expect(`^STUCK deaf, shard 0: .* on node-1 `)
}

func TestAFollowUpThatCanNeverRun(t *testing.T) {
	s := newFixture(t, 1, register(job.Spec{Name: "report", After: []string{"setle"}}, succeed))
	s.expect()
	s.expect(`^INVALID report: .*"setle"`)
}

func TestFailedTasksAndAQueueWithNoNode(t *testing.T) {
	var calls atomic.Int64
	s := newFixture(t, 1, func(n *rota.Node) error {
		return n.RegisterQueue(job.Queue{Name: "mail", Partitions: 2, Retries: job.NoRetries}, func(context.Context, job.Run) error {
			return fmt.Errorf("bounce %d", calls.Add(1))
		})
	})
	require.NoError(t, s.Client.PutTask(t.Context(), "mail", job.Task{ID: "a"}))
	s.WaitEnded(1)
	s.expect(`^FAILED TASKS mail, 1 task: task a: bounce 1$`)
	s.expect()
	// The count stays at one.
	require.NoError(t, s.Client.DeleteTask(t.Context(), "mail", "a"))
	require.NoError(t, s.Client.PutTask(t.Context(), "mail", job.Task{ID: "b"}))
	s.WaitEnded(2)
	s.expect(`^FAILED TASKS mail, 1 task: task b: bounce 2$`)

	s.Nodes()[0].Stop()
	require.NoError(t, s.Client.PutTask(t.Context(), "mail", job.Task{ID: "c"}))
	s.expect()
	s.Advance(time.Minute)
	s.expect(`^NO NODE mail, shards 0 1: the queue holds 1 task$`)
}

func TestARecurringTasksFailureIsReportedOnce(t *testing.T) {
	s := newFixture(t, 1, func(n *rota.Node) error {
		return n.RegisterQueue(job.Queue{Name: "bills", Partitions: 1, Retries: job.NoRetries}, failAt(1, 3))
	})
	require.NoError(t, s.Client.PutTask(t.Context(), "bills", job.Task{ID: "acme", Schedule: hourly}))
	for hour, alerts := range [][]string{{`^FAILED bills, 1 run: task acme's run .* no luck at 1$`}, {}, {`1 run: .* no luck at 3$`}} {
		s.Advance(time.Hour)
		s.WaitEnded(hour + 1)
		s.expect(alerts...)
	}
	s.restart()
	s.expect(`^FAILED bills, 2 runs: `)
}
