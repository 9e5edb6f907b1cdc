package quota

import "time"

// sizeLag is how long a write may take to show in etcd's size once it has landed. The
// backend commits every 100 ms.
const sizeLag = 250 * time.Millisecond

// unseen counts a process's writes that a reading of etcd's size may have missed.
type unseen struct {
	// sent are on their way, however long that takes.
	sent int64
	// total counts all that have landed. shown is what it was at least sizeLag ago,
	// and next what it was at the time since.
	total, shown, next int64
	since, last        time.Time
}

func (u *unseen) landed(now time.Time, bytes int64) {
	u.age(now)
	u.sent, u.total, u.last = u.sent-bytes, u.total+bytes, now
}

func (u *unseen) age(now time.Time) {
	if now.Sub(u.last) >= sizeLag {
		u.shown, u.next, u.since = u.total, u.total, now
	} else if now.Sub(u.since) >= sizeLag {
		u.shown, u.next, u.since = u.next, u.total, now
	}
}

// ReadingStart marks the start of a reading of etcd's size. Whatever etcd may not have shown by then
// counts on top of the answer, however late that comes.
type ReadingStart struct{ shown int64 }

func (u *unseen) startReading(now time.Time) ReadingStart {
	u.age(now)
	return ReadingStart{u.shown}
}

func (u *unseen) after(l ReadingStart) int64 { return u.sent + u.total - l.shown }
