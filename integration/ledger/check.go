package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/job"
)

// Promise names what a Violation breaks.
type Promise string

// The promises that a history can show.
const (
	OneOwner       Promise = "P1 one owner"
	NoGaps         Promise = "P2 no gaps"
	BoundedRepeats Promise = "P3 bounded repeats"
	Fencing        Promise = "P4 fencing"
	Undisturbed    Promise = "P5 undisturbed"
	OneShardCount  Promise = "P6 one shard count"
	NeverEarly     Promise = "P7 never early"
	Contained      Promise = "P8 contained"
	NotForgotten   Promise = "P10 nothing is forgotten"
	SameWindow     Promise = "P10 one window for each ID"
	AsRequested    Promise = "a rerun or backfill runs as asked"
	Pauses         Promise = "a pause holds"
	Recovers       Promise = "running again"
	NeverLost      Promise = "no task is lost"
	CancelHolds    Promise = "a cancel holds"
	AsSubmitted    Promise = "a task runs as submitted"
	TriggeredOnce  Promise = "a trigger runs once"
	FollowsAll     Promise = "a follow-up waits"
	WholeResults   Promise = "results are whole"
)

// Violation is one broken promise.
type Violation struct {
	Promise Promise
	Job     string
	Shard   int
	// Task is set if Job is a queue.
	Task   string
	At     time.Time
	Detail string
}

// shard is the history of one shard number of one job, through all resizes.
type shard struct {
	spec job.Spec
	// started is in the order of the ledger. owned holds the same attempts by
	// token, which puts a frozen owner's late start where it belongs.
	started, owned []*Attempt
	// runs is owned, split wherever the ID changes.
	runs [][]*Attempt
}

type checker struct {
	History
	processes   map[string]*processHistory
	disruptions []disruption
	// revocations is when a node may still trust a lease that was revoked.
	revocations []span
	// byTask holds the attempts at each task.
	byTask map[string][]*Attempt
	report Report
}

// Check reports each promise that a history breaks.
func Check(h History) Report {
	c := &checker{History: h, processes: map[string]*processHistory{}, byTask: map[string][]*Attempt{}}
	c.gatherDisruptions()
	byJob := byJob(h.Events)
	for _, queue := range h.Queues {
		for _, a := range byJob[queue.Name] {
			c.byTask[a.TaskID] = append(c.byTask[a.TaskID], a)
		}
		c.checkQueue(queue, c.fanOuts(queue.Name, byJob), byJob[queue.Name])
	}
	for _, queue := range h.Recurring {
		c.checkRecurring(queue, byJob[queue.Name])
	}
	for _, spec := range h.Broadcasts {
		c.checkBroadcast(spec, byJob[spec.Name])
	}
	for _, spec := range h.Jobs {
		c.checkJob(spec, byJob)
	}
	for _, rest := range h.Rests {
		c.report.Violations = append(c.report.Violations, slices.Concat(NotCaughtUp(h, rest), Unfinished(h, rest))...)
	}
	slices.SortStableFunc(c.report.Violations, func(a, b Violation) int { return a.At.Compare(b.At) })
	c.report.history = h
	return c.report
}

func (c *checker) checkJob(spec job.Spec, byJob map[string][]*Attempt) {
	all, originals := byJob[spec.Name], withoutReplays(byJob[spec.Name])
	checkShards(splitShards(spec, all), c.checkOverlap, c.checkTokens, c.checkCancellations, c.checkEarly)
	checkShards(splitShards(spec, originals), c.checkRuns, c.checkRepeats, c.checkParking, c.checkPauses)
	c.checkReplays(spec, all)
	c.checkOpen(spec, all)
	c.checkTriggers(spec, originals)
	for _, f := range fires(originals) {
		if len(spec.After) > 0 || f[0].offSchedule() {
			c.checkRequested(f)
		}
	}
	if len(spec.After) > 0 {
		c.checkFollowUp(spec, byJob)
	} else {
		scheduled := onSchedule(originals)
		c.checkWindows(spec, c.layouts(scheduled), splitShards(spec, scheduled))
	}
}

func checkShards(shards map[int]*shard, checks ...func(*shard)) {
	for _, index := range slices.Sorted(maps.Keys(shards)) {
		for _, check := range checks {
			check(shards[index])
		}
	}
}

func splitShards(spec job.Spec, attempts []*Attempt) map[int]*shard {
	shards := map[int]*shard{}
	for _, a := range attempts {
		if shards[a.Shard] == nil {
			shards[a.Shard] = &shard{spec: spec}
		}
		shards[a.Shard].started = append(shards[a.Shard].started, a)
	}
	for _, s := range shards {
		s.owned = byToken(s.started)
		from := 0
		for i, a := range s.owned {
			if i+1 == len(s.owned) || s.owned[i+1].ID != a.ID {
				s.runs, from = append(s.runs, s.owned[from:i+1]), i+1
			}
		}
	}
	return shards
}

func byToken(attempts []*Attempt) []*Attempt {
	return slices.SortedStableFunc(slices.Values(attempts), func(a, b *Attempt) int { return cmp.Compare(a.Token, b.Token) })
}

func (c *checker) fail(promise Promise, a *Attempt, format string, args ...any) {
	detail := fmt.Sprintf("%s on %s %s", a.ID, a.Process, fmt.Sprintf(format, args...))
	c.report.Violations = append(c.report.Violations, Violation{promise, a.Job, a.Shard, a.TaskID, a.Start, detail})
}
