//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/job"
)

// Files in a fleet's folder. The last two are switches, which are on while they exist.
const (
	ledgerFile = "ledger"
	gateClosed = "gate-shut"
	crashesOn  = "poison-on"
)

// fixedBuild is a Config.Build whose handlers do not crash.
const fixedBuild = "fixed"

// testJob is a job and how its handler behaves.
type testJob struct {
	Spec job.Spec
	// Takes is how long a run lasts, or each of its Steps, which end in a checkpoint.
	Takes time.Duration
	Steps int
	// Yields makes a run stop between steps when it is asked to.
	Yields bool
	// Flaky makes some attempts fail, panic, or hang until Spec.Timeout.
	Flaky bool
	// Gated runs do not end while gateClosed is on, unless they are cancelled.
	Gated bool
	// Poisoned runs kill their process while crashesOn is on.
	Poisoned bool
	// FansOut is how many sub-tasks a run puts on the fleet's queue.
	FansOut int
}

func (w testJob) inFollowUps() bool { return w.FansOut > 0 || len(w.Spec.After) > 0 }

// every returns a job that has a run for each scheduled time.
func every(period time.Duration, name string, shards int) job.Spec {
	return job.Spec{Name: name, Schedule: "@every " + period.String(), Shards: shards, CatchUp: job.CatchUpAll}
}

func (c *child) handler(w testJob) job.Handler {
	return func(ctx context.Context, run job.Run) error {
		switch {
		case w.Poisoned && c.isOn(crashesOn) && c.Build != fixedBuild:
			c.die(run)
		case w.inFollowUps():
			return c.flow(ctx, run, w)
		case w.Flaky:
			return failSometimes(ctx, run)
		case w.Steps > 0:
			return c.step(ctx, run, w)
		}
		if w.Gated {
			if err := c.waitAtGate(ctx); err != nil {
				// A former owner's write, which must be refused.
				return errors.Join(err, c.ledger.Checkpoint(ctx, run, ledger.Steps(run)+1))
			}
		}
		return sleep(ctx, w.Takes)
	}
}

func (c *child) waitAtGate(ctx context.Context) (err error) {
	for err == nil && c.isOn(gateClosed) {
		err = sleep(ctx, 20*time.Millisecond)
	}
	return err
}

func (c *child) die(run job.Run) {
	c.ledger.Write(ledger.Event{Kind: ledger.Ended, Run: job.Run{ID: run.ID}, Outcome: ledger.Fatal})
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

func (c *child) isOn(name string) bool {
	_, err := os.Stat(filepath.Join(c.Dir, name))
	return err == nil
}

func (c *child) step(ctx context.Context, run job.Run, w testJob) error {
	for done := ledger.Steps(run); done < w.Steps; done++ {
		select {
		case <-job.Yielding(ctx):
			if w.Yields {
				return job.ErrYield
			}
		default:
		}
		if err := errors.Join(sleep(ctx, w.Takes), c.ledger.Checkpoint(ctx, run, done+1)); err != nil {
			return err
		}
	}
	return nil
}

// flow reads results, fans out and leaves a result. Some first attempts then fail, so
// that the same sub-tasks are submitted again, often after they have finished.
func (c *child) flow(ctx context.Context, run job.Run, w testJob) error {
	if run.Cause == job.FollowUp {
		if err := c.ledger.ReadResults(ctx, run); err != nil {
			return err
		}
	}
	tasks := make([]job.Task, w.FansOut)
	for i := range tasks {
		tasks[i] = job.Task{ID: fmt.Sprint("part", i), At: run.ScheduledAt.Truncate(time.Millisecond), Param: string(quick)}
	}
	if len(tasks) > 0 {
		if hashOf(run) == 0 {
			tasks[0].Param = string(flaky) // A later round may overtake this one.
		}
		if err := c.ledger.FanOut(ctx, run, c.Queue.Name, tasks...); err != nil {
			return err
		}
	}
	if hashOf(run) > 13 && run.Attempt == 1 {
		return errors.New("flaky")
	}
	return errors.Join(ledger.SetResult(ctx, run), sleep(ctx, w.Takes))
}

// hashOf returns a number below 16 that all attempts at a run share.
func hashOf(run job.Run) uint32 {
	h := fnv.New32a()
	h.Write([]byte(run.ID))
	return h.Sum32() >> 8 % 16
}

// failSometimes decides by the run's ID, so that some runs fail every attempt until they are rerun.
func failSometimes(ctx context.Context, run job.Run) error {
	switch hash := hashOf(run); {
	case hash == 0 && run.Cause != job.Rerun, hash < 4 && run.Attempt == 1:
		return errors.New("flaky")
	case hash == 4 && run.Attempt == 1:
		panic("flaky")
	case hash == 5 && run.Attempt == 1:
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

// sleep lets time pass, unless ctx ends first.
func sleep(ctx context.Context, d time.Duration) error {
	if d == 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
