package admin

import (
	"context"
	"time"

	"github.com/rota/rota/registry"
)

// ForJob returns the time to store in a job or in a request of it. With no node to ask, it
// is the program's own, but no earlier than the job's progress. The next leader brings back
// one that lies in the future, so a wrong clock can misplace it only within the outage.
func (c *Clock) ForJob(ctx context.Context, name string, entry registry.Entry) (time.Time, error) {
	now, err := c.Ask(ctx)
	if err != nil || now.FromNodes {
		return now.Time, err
	}
	shards, err := c.store.Shards(ctx, name)
	j, _ := registry.DecodeJob(name, entry) // A corrupt job sets no bound.
	floor := j.Created
	for i := range shards {
		if r := &shards[i]; !r.Fresh && r.Since.After(floor) {
			floor = r.Since
		}
	}
	if now.Before(floor) {
		// The fraction keeps requests apart, as their times are their IDs.
		return floor.Add(now.Sub(now.Truncate(time.Second))), err
	}
	return now.Time, err
}
