package scheduler

import "time"

// lag estimates how long a shard's writes take. The decision that a run is not too late must be stored
// before the run starts. If it ignored a slow etcd, it would be out of date each time it landed, and the
// shard would write for ever and run nothing.
type lag struct {
	// sent is when the write that is yet to be measured went out.
	sent time.Time
	// usual is the shorter of the last two, so that one outage does not count.
	last, usual time.Duration
}

// maxLag is the most that a slow write may extend the catch-up policy's limits by.
const maxLag = 5 * time.Second

// answered measures the last write, unless it has been measured.
func (l *lag) answered(now time.Time) {
	if !l.sent.IsZero() {
		took := min(max(now.Sub(l.sent), 0), maxLag)
		*l = lag{last: took, usual: min(took, l.last)}
	}
}

// allowance is time for the two writes that may come between a check of lateness and the run's start.
func (l *lag) allowance() time.Duration { return 2 * l.usual }
