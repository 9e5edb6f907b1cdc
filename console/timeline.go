package console

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

const (
	timelineRows    = 24
	timelineColumns = 48
	// timelineRuns holds the runs of at least one scheduled time of the largest job.
	timelineRuns = job.MaxShards + 1
	maxFailures  = 20
)

// timeline is a job's latest runs, with a column for each scheduled time and a row for each group
// of shards.
type timeline struct {
	// Rows holds each row's first shard. For a broadcast, Nodes names the rows.
	Rows   []int    `json:"rows"`
	Nodes  []string `json:"nodes,omitempty"`
	Shards int      `json:"shards"`
	PerRow int      `json:"perRow"`
	// Fires are newest first, as are Failures.
	Fires    []timelineColumn `json:"fires"`
	Failures []failure        `json:"failures"`
}

type timelineColumn struct {
	At    time.Time `json:"at"`
	Cause job.Cause `json:"cause,omitempty"`
	// Cells has an entry for each row. Each is the worst of its runs, or "" if history has none.
	Cells []string `json:"cells"`
}

// cellOrder is ordered from best to worst.
var cellOrder = []string{"", "succeeded", "mended", "closed", "skipped", "failed"}

// failure is the shards that failed in the same way for one scheduled time.
type failure struct {
	At      time.Time   `json:"at"`
	Outcome job.Outcome `json:"outcome"`
	Error   string      `json:"error"`
	Mended  bool        `json:"mended,omitempty"`
	Closed  bool        `json:"closed,omitempty"`
	Shards  []int       `json:"shards"`
}

func (s *server) timeline(c *call) (timeline, error) {
	status, err := s.jobStatus(c)
	if err != nil {
		return timeline{}, err
	}
	name := status.Spec.Name
	return s.timelines.get(s, c, name, func(ctx context.Context) (timeline, error) {
		runs, err := s.client.Runs(ctx, rota.RunFilter{Job: name, Limit: timelineRuns})
		if err != nil {
			return timeline{}, err
		}
		failed := runs
		if len(runs) == timelineRuns {
			// The limit may have cut off some runs of the oldest time, and older failures still matter.
			cut := slices.IndexFunc(runs, func(r rota.RunRecord) bool { return r.ScheduledAt.Equal(runs[len(runs)-1].ScheduledAt) })
			if cut > 0 {
				runs = runs[:cut]
			}
			failed, err = s.client.Runs(ctx, rota.RunFilter{Job: name, Outcomes: []job.Outcome{job.Failed, job.Lost}, Limit: timelineRuns})
		}
		t := drawTimeline(status.Spec, runs)
		t.Failures = groupFailures(failed)
		return t, err
	})
}

// drawTimeline takes runs newest first.
func drawTimeline(spec job.Spec, runs []rota.RunRecord) timeline {
	t := timeline{Shards: spec.Shards, Rows: []int{}, Fires: []timelineColumn{}}
	for i, columns := 0, 0; i < len(runs); i++ {
		if i == 0 || !runs[i].ScheduledAt.Equal(runs[i-1].ScheduledAt) {
			columns++
			if columns > timelineColumns {
				runs = runs[:i]
				break
			}
		}
		t.Shards = max(t.Shards, runs[i].Shard+1)
		if spec.Broadcast {
			t.Nodes = append(t.Nodes, runs[i].Node)
		}
	}
	if spec.Broadcast {
		t.Nodes = slices.Compact(slices.Sorted(slices.Values(t.Nodes)))
		t.Shards = len(t.Nodes)
	}
	t.PerRow = max((t.Shards+timelineRows-1)/timelineRows, 1)
	for first := 0; first < t.Shards; first += t.PerRow {
		t.Rows = append(t.Rows, first)
	}
	for _, run := range runs {
		if len(t.Fires) == 0 || !t.Fires[len(t.Fires)-1].At.Equal(run.ScheduledAt) {
			t.Fires = append(t.Fires, timelineColumn{At: run.ScheduledAt, Cells: make([]string, len(t.Rows))})
		}
		f, row := &t.Fires[len(t.Fires)-1], run.Shard
		if spec.Broadcast {
			row, _ = slices.BinarySearch(t.Nodes, run.Node)
		}
		if run.Cause == job.Triggered {
			f.Cause = run.Cause
		}
		if cell, now := &f.Cells[row/t.PerRow], cellOf(run); slices.Index(cellOrder, now) > slices.Index(cellOrder, *cell) {
			*cell = now
		}
	}
	return t
}

func cellOf(run rota.RunRecord) string {
	switch {
	case run.Bad():
		return "failed"
	case run.Mended:
		return "mended"
	case run.Closed:
		return "closed"
	default:
		return string(run.Outcome)
	}
}

func groupFailures(runs []rota.RunRecord) []failure {
	groups := []failure{}
	for _, run := range runs {
		if run.Outcome != job.Failed && run.Outcome != job.Lost {
			continue
		}
		i := slices.IndexFunc(groups, func(f failure) bool {
			return f.At.Equal(run.ScheduledAt) && f.Outcome == run.Outcome && f.Error == run.Error && f.Mended == run.Mended && f.Closed == run.Closed
		})
		if i < 0 && len(groups) < maxFailures {
			groups = append(groups, failure{run.ScheduledAt, run.Outcome, run.Error, run.Mended, run.Closed, []int{run.Shard}})
		} else if i >= 0 && groups[i].Shards[len(groups[i].Shards)-1] != run.Shard {
			groups[i].Shards = append(groups[i].Shards, run.Shard)
		}
	}
	return groups
}
