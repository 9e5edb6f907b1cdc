package alert

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota"
)

// wholeJob stands in for a shard in a condition that has none.
const wholeJob = -1

// symptoms is what one look found: for each condition, a detail by shard.
type symptoms map[subject]map[int]string

// examine takes the conditions from a job's reasons. Their kinds are the reasons' healths.
func (found symptoms) examine(j *rota.JobStatus) {
	for _, reason := range j.Reasons {
		if !reason.Alert || reason.Health == rota.JobFailed || j.Deleting {
			continue // Failures are events.
		}
		key, shards := subject{kind: Kind(reason.Health), job: j.Spec.Name}, reason.Shards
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

// conditions turns looks into alerts. A shard can show anything for an instant while it
// changes hands, so it takes two looks in a row to begin a condition, and two to end it.
type conditions struct {
	repeat time.Duration
	// suspects holds the last look's symptoms, and since when each has been seen without a break.
	suspects map[subject]map[int]time.Time
	open     map[subject]*condition
}

type condition struct {
	shards map[int]bool
	told   time.Time
}

func (c *conditions) observe(found symptoms, now time.Time) (alerts []Alert) {
	suspects := map[subject]map[int]time.Time{}
	for key, details := range found {
		suspects[key] = map[int]time.Time{}
		var confirmed []int
		for shard := range details {
			since, again := c.suspects[key][shard]
			suspects[key][shard] = cmp.Or(since, now)
			// Having no node gets the grace that a due run has.
			if again && (key.kind != NoNode || now.Sub(since) > rota.OverdueAfter) {
				confirmed = append(confirmed, shard)
			}
		}
		if slices.Sort(confirmed); len(confirmed) > 0 && c.news(key, confirmed, now) {
			a := Alert{Kind: key.kind, Job: key.job, At: now, Detail: details[confirmed[0]]}
			if confirmed[0] != wholeJob {
				a.Shards, a.Count = confirmed, len(confirmed)
			}
			alerts = append(alerts, a)
		}
	}
	for key, open := range c.open {
		maps.DeleteFunc(open.shards, func(shard int, _ bool) bool {
			return c.suspects != nil && c.suspects[key][shard].IsZero() && suspects[key][shard].IsZero()
		})
		if len(open.shards) == 0 && found[key] == nil {
			delete(c.open, key)
			alerts = append(alerts, Alert{Kind: key.kind, Job: key.job, At: now, Resolved: true})
		}
	}
	c.suspects = suspects
	slices.SortFunc(alerts, func(a, b Alert) int { return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Kind, b.Kind)) })
	return alerts
}

// news opens the condition, and reports whether it has new shards or is due a reminder.
func (c *conditions) news(key subject, shards []int, now time.Time) bool {
	open := c.open[key]
	if open == nil {
		open = &condition{shards: map[int]bool{}}
		c.open[key] = open
	}
	known := len(open.shards)
	for _, shard := range shards {
		open.shards[shard] = true
	}
	if len(open.shards) == known && now.Sub(open.told) < c.repeat {
		return false
	}
	open.told = now
	return true
}

// blind notes a look that failed. The looks on either side of it are not in a row.
func (c *conditions) blind() { c.suspects = nil }
