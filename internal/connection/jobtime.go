package connection

import (
	"context"
	"time"

	"github.com/rota/rota/internal/store"
)

// ForRequest is ForJob for calls that may come many times a second. It does not ask again
// within a second of an answer that agreed with the program's clock.
func (c *Clock) ForRequest(ctx context.Context, name string, entry store.Entry) (Time, error) {
	if m, own := c.last.Load(), c.Own(); m.valid(own) && m.fromNodes && m.correction == 0 && time.Since(m.taken) < min(m.keep, time.Second) {
		return Time{own, true}, nil
	}
	return c.ForJob(ctx, name, entry)
}

// ForJob returns the time to store in a job or in a request of it. With no node to ask, it
// is the program's own, but no earlier than the job's progress. The next leader corrects
// a stored time that is in the future, so a wrong clock can misplace it only within the time with no nodes.
func (c *Clock) ForJob(ctx context.Context, name string, entry store.Entry) (Time, error) {
	now, err := c.Ask(ctx)
	if err != nil || now.FromNodes {
		return now, err
	}
	shards, err := c.store.Shards(ctx, name)
	j, _ := store.DecodeJob(name, entry) // A corrupt job sets no bound.
	floor := j.Created
	for i := range shards {
		if r := &shards[i]; !r.Fresh && r.Since.After(floor) {
			floor = r.Since
		}
	}
	if now.Before(floor) {
		// The fraction keeps requests distinct, because a request's time is its ID.
		now.Time = floor.Add(now.Sub(now.Truncate(time.Second)))
	}
	return now, err
}
