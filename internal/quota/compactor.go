package quota

import (
	"math"
	"slices"
	"time"
)

// Keep is how much history a compaction leaves, unless Rota's own writes are about to fill etcd.
const Keep = 5 * time.Minute

// Writes counts stored bytes: those that Rota has Added to etcd, and those that it has
// turned into history by a later put or a removal.
type Writes struct{ Added, Replaced int64 }

// Own is what a namespace takes in etcd, as of a revision.
type Own struct {
	Live     int64 `json:"live"`
	History  int64 `json:"history"`
	Revision int64 `json:"revision"`
}

// Reading is one reading of etcd's size.
type Reading struct {
	// At is a time after etcd had reached Revision.
	At       time.Time
	Revision int64
	Space    Space
	// Writes are those since the reading before.
	Writes Writes
	// Wanted is the size of work that waits for a compaction, if any.
	Wanted int64
}

// Compaction is a decision to compact.
type Compaction struct {
	Revision int64 `json:"revision"`
	// Kept is the least history that it leaves.
	Kept time.Duration `json:"kept"`
	// Own is how much of Rota's history it frees.
	Own int64 `json:"own"`
}

// Early reports whether it leaves less than Keep.
func (c Compaction) Early() bool { return c.Kept < Keep }

// mark is a revision that a compaction can go to.
type mark struct {
	at       time.Time
	revision int64
	// history is Rota's own up to the revision, and inUse all that etcd then held.
	history, inUse int64
	// touched is a running total of the bytes that anybody has added or replaced.
	touched int64
}

// Compactor decides one leader's compactions.
//
// It knows the age of a revision only by having seen it, on its own monotonic clock. So a
// new leader takes all history for new, and neither a restart nor a wrong clock shortens it.
type Compactor struct {
	own Own
	// marks are in order, and none is known to be compacted.
	marks []mark
	// floor is the last mark that was compacted.
	floor   mark
	touched int64
	last    Reading
	// rate is how fast Rota added bytes before the last reading, by the second.
	rate float64
	// historyPerMinute is about how much history it has made in a minute, lately.
	historyPerMinute float64
	// compacted is when the last compaction ended, and left what was then in use.
	compacted time.Time
	left      int64
	// sinceRecount is what Rota has written since its live data was last recounted.
	sinceRecount int64
}

// NewCompactor takes over what a former leader has stored.
func NewCompactor(now time.Time, own Own) *Compactor {
	c := &Compactor{own: own}
	if own.Revision > 0 {
		c.marks = []mark{{at: now, revision: own.Revision, history: own.History, touched: own.Live + own.History}}
		c.touched = c.marks[0].touched
	}
	return c
}

// Own returns the namespace's part as of the last reading.
func (c *Compactor) Own() Own { return c.own }

// Observe takes a reading. Of an estimated Space it needs only the quota.
func (c *Compactor) Observe(r Reading) {
	c.own = Own{max(c.own.Live+r.Writes.Added-r.Writes.Replaced, 0), c.own.History + r.Writes.Replaced, r.Revision}
	c.sinceRecount += r.Writes.Added
	c.rate = float64(r.Writes.Added) / max(r.At.Sub(c.last.At), time.Second).Seconds()
	c.historyPerMinute = c.historyPerMinute*math.Exp(-r.At.Sub(c.last.At).Minutes()) + float64(r.Writes.Replaced)
	c.touched += max(r.Writes.Added, r.Space.InUse-c.last.Space.InUse) + r.Writes.Replaced
	c.last = r
	if n := len(c.marks); n == 0 && c.floor.revision < r.Revision || n > 0 && c.marks[n-1].revision < r.Revision {
		c.marks = append(c.marks, mark{r.At, r.Revision, c.own.History, c.Space().InUse, c.touched})
	}
	c.thin()
}

// thin keeps few old marks: enough to notice how far somebody else compacts.
func (c *Compactor) thin() {
	const most = 64
	for old := c.old(); old > most; old-- {
		closest := 1
		for i := 2; i < old-1; i++ {
			if c.marks[i+1].at.Sub(c.marks[i-1].at) < c.marks[closest+1].at.Sub(c.marks[closest-1].at) {
				closest = i
			}
		}
		c.marks = slices.Delete(c.marks, closest, closest+1)
	}
}

// old returns how many marks are as old as Keep.
func (c *Compactor) old() int {
	n, _ := slices.BinarySearchFunc(c.marks, c.last.At.Add(1-Keep), func(m mark, t time.Time) int { return m.at.Compare(t) })
	return n
}

// Space returns the last reading's, with an estimate brought up to date.
func (c *Compactor) Space() Space {
	s := c.last.Space
	if s.Estimated {
		s.InUse = Estimate(c.own.Live+c.own.History, s.Quota).InUse
	}
	return s
}

// ShouldRecount reports whether the count of live data may have drifted by enough to matter.
// A recount reads all of it, so it waits until half as much has been written.
func (c *Compactor) ShouldRecount() bool {
	s := c.Space()
	return s.Tight() && c.sinceRecount > max(s.Quota/32, c.own.Live/2)
}

// Recounted takes the size of the live data at the last reading's revision. What is missing
// from it has become history, as when a whole queue is deleted.
func (c *Compactor) Recounted(live int64) {
	gone := max(c.own.Live-live, 0)
	c.touched += gone
	c.own.History = max(c.own.History+c.own.Live-live, 0)
	c.own.Live, c.sinceRecount = live, 0
	for i := range c.marks {
		m := &c.marks[i]
		m.history = min(m.history, c.own.History)
		if m.revision == c.own.Revision {
			m.history, m.touched = c.own.History, c.touched
		}
	}
}

// Revisions returns those that are not known to be compacted, in order.
func (c *Compactor) Revisions() []int64 {
	revisions := make([]int64, len(c.marks))
	for i, m := range c.marks {
		revisions[i] = m.revision
	}
	return revisions
}

// Freed says that anybody has compacted etcd up to a revision, and how much is then in use.
func (c *Compactor) Freed(now time.Time, revision, inUse int64) {
	var freed int64
	for len(c.marks) > 0 && c.marks[0].revision <= revision {
		freed, c.floor, c.marks = c.marks[0].history, c.marks[0], c.marks[1:]
	}
	for i := range c.marks {
		c.marks[i].history -= freed
	}
	c.own.History -= freed
	c.last.Space.InUse = inUse
	c.compacted, c.left = now, c.Space().InUse
}

// Decide returns the compaction that the last reading calls for, if any.
func (c *Compactor) Decide() (Compaction, bool) {
	m, ok := c.early()
	if old := c.old(); old > 0 && (ok && m.revision <= c.marks[old-1].revision || !ok && c.worthwhile(c.marks[old-1])) {
		m, ok = c.marks[old-1], true
	}
	return Compaction{Revision: m.revision, Kept: c.last.At.Sub(m.at), Own: m.history}, ok
}

// Steps returns the revisions to compact to in turn, which end with the given one.
//
// A compaction needs space itself: etcd copies each page that it removes a key from, and
// frees the old ones only after a batch of 1,000 keys. With large values in a small
// quota, one batch could copy enough to fill etcd.
func (c *Compactor) Steps(revision int64) (steps []int64) {
	const largestBatch = 1000 * 32 << 10 // It then copies at most a quarter of what is free.
	s := c.Space()
	budget := max((s.Quota-s.InUse)/8, s.Quota/128)
	if budget >= largestBatch {
		return []int64{revision}
	}
	from, next := c.floor, c.floor.touched+budget
	for _, m := range c.marks {
		// Between two marks, revisions are taken for equal in size.
		for ; m.revision <= revision && next < m.touched; next += budget {
			share := float64(next-from.touched) / float64(m.touched-from.touched)
			steps = append(steps, from.revision+max(int64(share*float64(m.revision-from.revision)), 1))
		}
		from = m
	}
	return slices.Compact(append(steps, revision))
}

// worthwhile reports whether a compaction to an old mark frees space that is needed.
func (c *Compactor) worthwhile(m mark) bool {
	s := c.Space()
	switch {
	case s.Tight() && m.history >= s.Quota/64:
		return true
	case (s.Assumed || s.Estimated) && m.history >= s.Quota/16:
		return true // etcd may be fuller than it seems.
	case s.InUse <= s.At(compactAny) || m.at.Before(c.compacted):
		return false
	}
	// Only a compaction tells whether others' data is history. So it is tried when that has
	// grown, and now and then while it keeps tasks out, as it may have been deleted.
	return m.inUse-c.left >= s.Quota/64 || s.InUse > s.At(Tasks) && m.at.Sub(c.compacted) >= time.Hour
}

// earlyLevel returns how full etcd may get before history is compacted at any age.
//
// A namespace that writes little can wait for its history to grow old. It does so until
// that history would keep small work out or, if other data does that already, hold runs back.
func (c *Compactor) earlyLevel() Level {
	s := c.Space()
	switch {
	case c.last.Wanted > 0 || min(int64(c.historyPerMinute*Keep.Minutes()), c.own.History) > s.Quota/16:
		return compactEarly
	case s.InUse-c.own.History < s.At(Small):
		return Small
	}
	return compactLast
}

// early returns the oldest mark that makes room, if Rota's own writes are about to fill etcd.
func (c *Compactor) early() (mark, bool) {
	// A compaction can take this long under load.
	const ahead = 15 * time.Second
	s := c.Space()
	soon := s.InUse + c.last.Wanted
	if s.Tight() {
		soon += int64(c.rate * ahead.Seconds())
	}
	// Others lose their history too, so it must free enough to be worth that.
	least := s.Quota / 32
	if s.InUse+c.last.Wanted > s.At(Small) {
		least = s.Quota / 256
	}
	// The newest revision is left until the next reading, by when watches have passed it.
	marks := c.marks
	if n := len(marks); n > 0 && !marks[n-1].at.Before(c.last.At) {
		marks = marks[:n-1]
	}
	if soon <= s.At(c.earlyLevel()) || len(marks) == 0 || marks[len(marks)-1].history < least {
		return mark{}, false
	}
	// What is old can go without harm, and what is left may be too little to matter.
	if old := c.old(); old > 0 && marks[len(marks)-1].history-c.marks[old-1].history < least {
		return c.marks[old-1], c.marks[old-1].history > 0
	}
	enough := min(soon-s.At(compactAny), marks[len(marks)-1].history)
	return marks[slices.IndexFunc(marks, func(m mark) bool { return m.history >= enough })], true
}
