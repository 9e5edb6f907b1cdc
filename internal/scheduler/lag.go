package scheduler

import "time"

// lag estimates how long a shard's writes take. A judgement of lateness must be
// stored before its run starts; one that ignored a slow store would be out of
// date each time it landed, and the shard would write for ever and run nothing.
type lag struct {
	// sent is when the write that is yet to be measured went out.
	sent time.Time
	// usual is the shorter of the last two, so that one outage does not count.
	last, usual time.Duration
}

// maxLag bounds how far slow writes can bend the catch-up policy.
const maxLag = 5 * time.Second

// answered measures the last write, unless it has been measured.
func (l *lag) answered(now time.Time) {
	if !l.sent.IsZero() {
		took := min(max(now.Sub(l.sent), 0), maxLag)
		*l = lag{last: took, usual: min(took, l.last)}
	}
}

// allowance is time for the two writes that may lie between a judgement and its run.
func (l *lag) allowance() time.Duration { return 2 * l.usual }
