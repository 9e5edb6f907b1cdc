package ledger

import (
	"time"

	"github.com/rota/rota/job"
)

// Attempt is one call of a handler.
type Attempt struct {
	job.Run
	Process, Build string
	// Start and End are by the machine's clock. End is zero if the handler has not returned.
	Start, End time.Time
	// Clock is the node's wall clock at the start.
	Clock   time.Time
	Outcome Outcome
	Cause   Cause
	Saves   []Save
	// SubTasks are those that it set out to submit, with their whole IDs, and Queue is theirs.
	SubTasks []job.Task
	Queue    string
	// Results are what it has Read.
	Results []string
	Read    bool
}

// Save is a checkpoint that the node acknowledged.
type Save struct {
	Began time.Time
	Steps int
}

// Lateness is how long after its time the attempt started, by its node's clock.
func (a *Attempt) Lateness() time.Duration { return a.Clock.Sub(a.ScheduledAt) }

func byJob(events []Event) map[string][]*Attempt {
	attempts := map[string][]*Attempt{}
	for _, a := range Attempts(events) {
		attempts[a.Job] = append(attempts[a.Job], a)
	}
	return attempts
}

// Attempts pairs starts with their ends, in the order of the starts.
func Attempts(events []Event) []*Attempt {
	type call struct{ process, id string }
	var attempts []*Attempt
	running := map[call]*Attempt{}
	for i := range events {
		e := &events[i]
		key := call{e.Process, e.Run.ID}
		switch a := running[key]; {
		case e.Kind == Started:
			running[key] = &Attempt{Run: e.Run, Process: e.Process, Build: e.Build, Start: e.At, Clock: e.Clock}
			attempts = append(attempts, running[key])
		case a == nil:
		case e.Kind == Saved:
			a.Saves = append(a.Saves, Save{e.Began, Steps(e.Run)})
		case e.Kind == FansOut:
			a.Queue, a.SubTasks = e.Queue, append(a.SubTasks, e.SubTasks...)
		case e.Kind == Read:
			a.Results, a.Read = e.Results, true
		case e.Kind == Ended:
			a.End, a.Outcome, a.Cause = e.At, e.Outcome, e.Cause
			delete(running, key)
		}
	}
	return attempts
}
