package shard

import (
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// schedule is the workload that calls a job's handler for each run that the machine starts.
type schedule struct {
	shard *shard
	// attempt is the handler that has not returned, perhaps from an earlier lease or generation.
	attempt *attempt
	// ticket is guarded by the job's slots.
	ticket ticket
	// suspect means that the node's suspects include this one. asked means that the machine
	// has called Admit in the present step.
	suspect, asked bool
	// fanOutTurn holds a value while a batch of sub-tasks is on its way. It is made at first use.
	fanOutTurn chan struct{}
}

// decide steps the machine, and gets or frees the slot that MaxPerNode requires.
func (w *schedule) decide(st *step) scheduler.Action {
	machine, slots, limit := &w.shard.machine, &w.shard.job.slots, st.Job.Spec.MaxPerNode
	wasSaved := machine.Saved()
	st.Suspects, st.MayStart = w, st.MayStart && w.attempt == nil
	st.Slot = limit == 0 || slots.holds(w)
	action := machine.Step(&st.Env)
	if action.Kind == scheduler.AwaitSlot && slots.take(w, limit) {
		st.Slot = true
		action = machine.Step(&st.Env)
	}
	if action.Kind != scheduler.AwaitSlot && !machine.WantsSlot() && w.attempt == nil {
		slots.free(w, limit)
	}
	w.updateSuspects(wasSaved)
	return action
}

func (w *schedule) act(st *step, action scheduler.Action) (wake time.Time) {
	a := w.attempt
	switch {
	case action.Kind == scheduler.Start:
		st.start = w.start(st, action.Run)
		return time.Time{} // The backlog steps the shard again, which sets its timer.
	case a == nil:
		return action.Wake
	}
	cancelled := a.CheckPermit()
	if action.Cancel != nil {
		a.Cancel(action.Cancel)
	}
	if action.Yield {
		a.AskToYield()
	}
	if a.abandoned {
		// The machine that would have noticed a stuck handler is gone.
		if left := a.StuckAt().Sub(st.clock.Mono); left > 0 {
			return st.Now.Add(left)
		}
		st.warning = stuckWarning
	} else if cancelled || action.Cancel != nil {
		return w.shard.machine.Cancelled(st.Now)
	}
	return action.Wake
}

func (w *schedule) writeSent() {
	if w.attempt != nil {
		w.attempt.WriteSent()
	}
}

func (w *schedule) writeStored() {
	if w.attempt != nil {
		w.attempt.WriteEnded(nil)
	}
}

func (w *schedule) abandon() {
	if a := w.attempt; a != nil {
		a.abandoned = true
		a.Cancel(job.ErrLeaseLost)
		a.FailWaiters(job.ErrLeaseLost)
	}
}

func (w *schedule) running() string {
	if w.attempt == nil {
		return ""
	}
	return w.attempt.Run.ID
}

// Admit implements scheduler.Admitter.
func (w *schedule) Admit(suspicion failover.Suspicion) (_ failover.Overlap, ok bool) {
	w.suspect, w.asked = true, true
	return w.shard.set.host.Suspects.Ask(w, suspicion)
}

// AskAgain implements host.Suspect.
func (w *schedule) AskAgain() { w.shard.update(nil) }

// updateSuspects follows a step of the machine. wasSaved says whether etcd held all that it knew before.
func (w *schedule) updateSuspects(wasSaved bool) {
	machine, suspects := &w.shard.machine, &w.shard.set.host.Suspects
	switch {
	case !w.suspect:
	case wasSaved && !w.asked && w.attempt == nil:
		w.suspect = false
		suspects.Leave(w)
	case machine.Saved() && !machine.Record().Alone, w.attempt != nil && w.attempt.abandoned:
		suspects.Unmarked(w)
	}
	w.asked = false
}
