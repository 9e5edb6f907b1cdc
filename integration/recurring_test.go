//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/job"
)

// recurringTasks is how many tasks recur at a time.
const recurringTasks = 4

// handleRecurring lasts long enough for edits and cancels to meet it. Some runs fail on every attempt.
func handleRecurring(ctx context.Context, run job.Run) error {
	if hashOf(run) == 0 && run.Cause != job.Rerun {
		return errors.New("flaky")
	}
	return sleep(ctx, 100*time.Millisecond)
}

// putRecurring puts recurring tasks and changes their schedules until stopped. Now and then it
// replaces one. It makes one call at a time, so that those about one task do not overlap.
func (s *submitter) putRecurring(stopped <-chan struct{}) {
	f, random := s.fleet, s.recurringRandom
	call := func(kind ledger.CallKind, task job.Task) ledger.Answer {
		return f.callOn(f.recurring.Name, s.client, callTimeout, kind, task)
	}
	for tick := time.Tick(replayEvery / 2); ; {
		select {
		case <-stopped:
			return
		case <-tick:
		}
		slot := random.IntN(recurringTasks)
		id := s.recurringID(slot)
		switch {
		case !s.cancelling[slot] && random.IntN(5) > 0:
			call(ledger.Put, job.Task{ID: id, Schedule: "@every " + pick(random, []string{"200ms", "300ms", "1s"})})
		case call(ledger.Cancel, job.Task{ID: id}) == ledger.TimedOut:
			s.cancelling[slot] = true
		default:
			s.cancelling[slot] = false
			s.replaced[slot]++
		}
	}
}

// cancelRecurring cancels every recurring task. The submitter must be stopped.
func (s *submitter) cancelRecurring() {
	f := s.fleet
	for slot := range recurringTasks {
		f.await("the cancel of "+s.recurringID(slot), func() bool {
			return f.callOn(f.recurring.Name, f.Client, clustertest.WaitLimit, ledger.Cancel, job.Task{ID: s.recurringID(slot)}) != ledger.TimedOut
		})
		s.cancelling[slot] = false
		s.replaced[slot]++
	}
}

func (s *submitter) recurringID(slot int) string { return fmt.Sprint("r", slot, "-", s.replaced[slot]) }
