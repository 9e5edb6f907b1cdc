package job

import (
	"sync"

	"github.com/rota/rota/job/schedule"
)

// schedules lets jobs and tasks share their schedules, which are immutable and mostly alike.
var schedules scheduleCache

type scheduleCache struct {
	mu  sync.Mutex
	all map[[2]string]*schedule.Schedule
}

func (c *scheduleCache) get(expr, zoneName string) (*schedule.Schedule, error) {
	const most = 256
	key := [2]string{expr, zoneName}
	c.mu.Lock()
	times := c.all[key]
	c.mu.Unlock()
	if times != nil {
		return times, nil
	}
	zone, err := schedule.LoadZone(zoneName)
	if err != nil {
		return nil, fieldError("TimeZone", err)
	}
	if times, err = schedule.Parse(expr, zone); err != nil {
		return nil, fieldError("Schedule", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.all == nil || len(c.all) >= most {
		c.all = map[[2]string]*schedule.Schedule{}
	}
	c.all[key] = times
	return times, nil
}
