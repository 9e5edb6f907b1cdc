package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

type jobsReply struct {
	Total int          `json:"total"`
	Jobs  []jobSummary `json:"jobs"`
	// Healths holds the number of jobs that each value of the health parameter would match.
	Healths map[string]int `json:"healths"`
}

var healthFilters = []string{
	"ok", "paused", "retrying", "no node", "blocked", "failed", "overdue", "stuck", "parked", "invalid",
	"attention", "disputed", "overridden",
}

func (j *jobSummary) is(filter string) bool {
	switch filter {
	case "attention":
		return j.needsAttention()
	case "disputed":
		return j.Disputed
	case "overridden":
		return j.Overridden
	default:
		return filter == "" || filter == string(j.Health)
	}
}

func (s *server) jobs(c *call) (jobsReply, error) {
	matches, health, kind, paging := c.search(), c.choice("health", healthFilters...), c.choice("kind", kinds...), c.pageRange()
	if c.err != nil {
		return jobsReply{}, c.err
	}
	v, err := s.clusterView(c)
	if err != nil {
		return jobsReply{}, err
	}
	var found []*jobSummary
	healths := map[string]int{}
	for i := range v.jobs {
		j := &v.jobs[i].summary
		// Queues have a list of their own, but one that needs attention is listed here too.
		listed := kind == j.Kind || kind == "" && (j.Kind != kindQueue || j.needsAttention())
		if !listed || !matches(v.jobs[i].text) {
			continue
		}
		for _, filter := range healthFilters {
			if j.is(filter) {
				healths[filter]++
			}
		}
		if j.is(health) {
			found = append(found, j)
		}
	}
	if health == "attention" {
		slices.SortStableFunc(found, worstFirst)
	}
	return jobsReply{len(found), summaries(paging, found), healths}, nil
}

func worstFirst(a, b *jobSummary) int { return b.Health.Severity() - a.Health.Severity() }

func summaries(w pageRange, jobs []*jobSummary) []jobSummary {
	page := []jobSummary{}
	for _, j := range pageOf(w, jobs) {
		page = append(page, *j)
	}
	return page
}

type shardRow struct {
	*rota.ShardStatus
	Look  displayStatus `json:"look"`
	Param string        `json:"param,omitempty"`
}

type jobReply struct {
	rota.JobStatus
	Kind  string                `json:"kind"`
	Looks map[displayStatus]int `json:"looks"`
	Fires []time.Time           `json:"fires"`
	// Shards is a page of the Total that match.
	Total  int        `json:"total"`
	Shards []shardRow `json:"shards"`
}

func (s *server) jobStatus(c *call) (rota.JobStatus, error) {
	name := c.text("name")
	return s.statuses.get(s, c, name, func(ctx context.Context) (rota.JobStatus, error) { return s.client.Job(ctx, name) })
}

func (s *server) job(c *call) (jobReply, error) {
	wanted, only, paging := displayStatus(c.choice("look", displayStatuses...)), c.shard(), c.pageRange()
	if c.err != nil {
		return jobReply{}, c.err
	}
	status, err := s.jobStatus(c)
	if err != nil {
		return jobReply{}, err
	}
	var troubled, healthy []shardRow
	for i := range status.Shards {
		shard := &status.Shards[i]
		row := shardRow{ShardStatus: shard, Look: displayStatusOf(shard)}
		if shard.Shard < len(status.Spec.ShardParams) {
			row.Param = status.Spec.ShardParams[shard.Shard]
		}
		switch {
		case wanted != "" && wanted != row.Look, only != anyShard && only != shard.Shard:
		case row.Look.troubled() && len(status.Shards) > paging.limit:
			troubled = append(troubled, row)
		default:
			healthy = append(healthy, row)
		}
	}
	rows, summary := append(troubled, healthy...), summarise(&status)
	fires, _ := nextTimes(status.Spec, s.client.Now()) // A spec that cannot be read has Invalid set.
	if isDelay(status.Spec) {
		fires = []time.Time{}
	}
	return jobReply{status, summary.Kind, summary.Looks, fires, len(rows), pageOf(paging, rows)}, nil
}

// isDelay reports whether the job's scheduled times depend on when its runs end.
func isDelay(spec job.Spec) bool {
	times, err := spec.FireTimes()
	return err == nil && times.Kind() == schedule.Delay
}

// nextTimes returns up to five scheduled times, in the job's zone.
func nextTimes(spec job.Spec, now time.Time) ([]time.Time, error) {
	fires := []time.Time{}
	times, err := spec.FireTimes()
	if err != nil {
		return fires, err
	}
	for at := times.Next(now); !at.IsZero() && len(fires) < 5; at = times.Next(at) {
		fires = append(fires, at)
	}
	return fires, nil
}

type firesReply struct {
	Fires []time.Time `json:"fires"`
	// Invalid says what is wrong with the schedule. That is not an HTTP error, because the user may
	// still be typing.
	Invalid string `json:"invalid,omitempty"`
}

// preview tells when the job would run under another schedule or zone.
func (s *server) preview(c *call) (firesReply, error) {
	status, err := s.jobStatus(c)
	if err != nil {
		return firesReply{}, err
	}
	spec := status.Spec
	spec.Schedule, spec.TimeZone = cmp.Or(c.text("schedule"), spec.Schedule), cmp.Or(c.text("timeZone"), spec.TimeZone)
	fires, err := nextTimes(spec, s.client.Now())
	if err != nil {
		return firesReply{fires, strings.TrimPrefix(err.Error(), fmt.Sprintf("job %q: ", spec.Name))}, nil
	}
	return firesReply{Fires: fires}, nil
}
