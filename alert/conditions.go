package alert

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota"
)

// wholeJob is the shard number of a condition that concerns no particular shard.
const wholeJob = -1

// findings is what one check found: for each condition, a detail by shard.
type findings map[alertKey]map[int]string

// addJob adds a condition for each of the job's reasons. The reason's health is the condition's
// kind.
func (found findings) addJob(j *rota.JobStatus) {
	for _, reason := range j.Reasons {
		if !reason.Alert || reason.Health == rota.JobFailed || j.Deleting {
			continue // Failures are events.
		}
		key, shards := alertKey{kind: Kind(reason.Health), job: j.Spec.Name}, reason.Shards
		if found[key] == nil {
			found[key] = map[int]string{}
		}
		if len(shards) == 0 {
			shards = []int{wholeJob}
		}
		for _, shard := range shards {
			found[key][shard] = cmp.Or(found[key][shard], reason.Text)
		}
	}
}

// conditions turns checks into alerts. A shard can briefly show any state while it changes owner,
// so a condition begins or ends only when two checks in a row agree.
type conditions struct {
	repeat time.Duration
	// seenSince holds the last check's findings, with the time since which each has been seen in every
	// check.
	seenSince map[alertKey]map[int]time.Time
	open      map[alertKey]*condition
}

type condition struct {
	shards     map[int]bool
	reportedAt time.Time
}

func (c *conditions) observe(found findings, now time.Time) (alerts []Alert) {
	seenSince := map[alertKey]map[int]time.Time{}
	for key, details := range found {
		seenSince[key] = map[int]time.Time{}
		var confirmed []int
		for shard := range details {
			since, again := c.seenSince[key][shard]
			seenSince[key][shard] = cmp.Or(since, now)
			// A missing node is reported after the same delay as an overdue run.
			if again && (key.kind != NoNode || now.Sub(since) > rota.OverdueAfter) {
				confirmed = append(confirmed, shard)
			}
		}
		slices.Sort(confirmed)
		if len(confirmed) > 0 && c.shouldReport(key, confirmed, now) {
			a := Alert{Kind: key.kind, Job: key.job, At: now, Detail: details[confirmed[0]]}
			if confirmed[0] != wholeJob {
				a.Shards, a.Count = confirmed, len(confirmed)
			}
			alerts = append(alerts, a)
		}
	}
	for key, open := range c.open {
		maps.DeleteFunc(open.shards, func(shard int, _ bool) bool {
			return c.seenSince != nil && c.seenSince[key][shard].IsZero() && seenSince[key][shard].IsZero()
		})
		if len(open.shards) == 0 && found[key] == nil {
			delete(c.open, key)
			alerts = append(alerts, Alert{Kind: key.kind, Job: key.job, At: now, Resolved: true})
		}
	}
	c.seenSince = seenSince
	slices.SortFunc(alerts, func(a, b Alert) int { return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Kind, b.Kind)) })
	return alerts
}

// shouldReport opens the condition, and reports whether it has new shards or a reminder is due.
func (c *conditions) shouldReport(key alertKey, shards []int, now time.Time) bool {
	open := c.open[key]
	if open == nil {
		open = &condition{shards: map[int]bool{}}
		c.open[key] = open
	}
	known := len(open.shards)
	for _, shard := range shards {
		open.shards[shard] = true
	}
	if len(open.shards) == known && now.Sub(open.reportedAt) < c.repeat {
		return false
	}
	open.reportedAt = now
	return true
}

// checkFailed forgets the last findings, because the checks before and after a failed one do not
// count as two in a row.
func (c *conditions) checkFailed() { c.seenSince = nil }
