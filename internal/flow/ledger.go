// Package flow decides, without any I/O, when a follow-up fires and what it reads.
//
// Each run of an upstream job leaves a receipt, gathered in a [Ledger]. A [Round]
// is a window that every upstream shard has covered: usually one fire, but more where
// a shard folded fires together. Once all its runs have succeeded, the leader releases
// it by one transaction that stores the follow-up's request and its new [State], so each
// round is released once. [State.Step] makes all of the leader's decisions.
//
// No window vanishes. One that can never be released is given up as a [Loss], which
// becomes an open window of the follow-up, and one that is held up shows as a [Stall].
package flow

import (
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
)

// Past any of these bounds, a job's oldest fire is given up.
const (
	MaxFires = 2000
	// MaxBytes counts receipts, and what the runs' sub-tasks have left.
	MaxBytes = 64 << 20
	// MaxAge leaves room for a round of a month, and as long again to rerun it.
	MaxAge = 62 * 24 * time.Hour
	// minFires are kept whatever they weigh.
	minFires = 4
)

// ReceiptOverhead is what a receipt's key takes, with what etcd and the leader add.
const ReceiptOverhead = 200

// Ledger holds one job's receipts. The zero value is empty.
type Ledger struct {
	// fires is by time, in microseconds.
	fires map[int64]*Fire
	bytes int
}

// Fire is the receipts for one time.
type Fire struct {
	At time.Time
	// Shards is how many receipts it takes.
	Shards int
	// Revision is that of the newest receipt.
	Revision int64

	// receipts holds each shard's, oldest first. A rerun adds one.
	receipts map[int][]entry
	// These count the shards' newest receipts: that failed, that are of a rerun or a
	// backfill, and by their window's start.
	failed, reruns int
	sinces         map[int64]int
	// These count all receipts: with a result, and by queue.
	results int
	queues  map[string]int
	// bytes includes subTaskBytes.
	bytes, subTaskBytes int
	// seen is when the ledger first held the fire.
	seen time.Time
}

type entry struct {
	request, revision, since int64
	failed, result           bool
	queues                   []string
	bytes                    int
}

// Put adds or replaces a receipt that takes so many bytes.
func (l *Ledger) Put(r scheduler.Receipt, revision int64, bytes int, now time.Time) {
	f := l.Fire(r.Fire)
	if f == nil {
		f = &Fire{At: r.Fire, receipts: map[int][]entry{}, sinces: map[int64]int{}, queues: map[string]int{}, seen: now}
		if l.fires == nil {
			l.fires = map[int64]*Fire{}
		}
		l.fires[r.Fire.UnixMicro()] = f
	}
	if revision >= f.Revision {
		f.Shards, f.Revision = r.Shards, revision
	}
	all := f.without(r.Shard, r.Request)
	i := len(all)
	for i > 0 && all[i-1].revision > revision {
		i--
	}
	l.replace(f, r.Shard, slices.Insert(all, i, entry{r.Request, revision, r.Since.UnixMicro(), r.Failed, r.Result != nil, r.Queues, bytes}))
}

// Remove drops a receipt, if it is there.
func (l *Ledger) Remove(at time.Time, shard int, request int64) {
	f := l.Fire(at)
	if f == nil {
		return
	}
	l.replace(f, shard, f.without(shard, request))
	if len(f.receipts) == 0 {
		l.bytes -= f.bytes
		delete(l.fires, at.UnixMicro())
	}
}

func (f *Fire) without(shard int, request int64) []entry {
	return slices.DeleteFunc(slices.Clone(f.receipts[shard]), func(e entry) bool { return e.request == request })
}

func (l *Ledger) replace(f *Fire, shard int, receipts []entry) {
	l.count(f, f.receipts[shard], -1)
	l.count(f, receipts, 1)
	f.receipts[shard] = receipts
	if len(receipts) == 0 {
		delete(f.receipts, shard)
	}
}

func (l *Ledger) count(f *Fire, receipts []entry, by int) {
	if len(receipts) == 0 {
		return
	}
	for _, e := range receipts {
		f.bytes, l.bytes = f.bytes+by*e.bytes, l.bytes+by*e.bytes
		if e.result {
			f.results += by
		}
		for _, queue := range e.queues {
			add(f.queues, queue, by)
		}
	}
	newest := receipts[len(receipts)-1]
	if newest.failed {
		f.failed += by
	}
	if newest.request != 0 {
		f.reruns += by
	}
	add(f.sinces, newest.since, by)
}

func add[K comparable](counts map[K]int, key K, by int) {
	counts[key] += by
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// Weigh sets how many bytes the sub-tasks of a fire have left.
func (l *Ledger) Weigh(f *Fire, bytes int) {
	more := bytes - f.subTaskBytes
	f.subTaskBytes, f.bytes, l.bytes = bytes, f.bytes+more, l.bytes+more
}

// Fire returns the receipts for a time, or nil if there are none.
func (l *Ledger) Fire(at time.Time) *Fire { return l.fires[at.UnixMicro()] }

// Fires returns all fires, oldest first.
func (l *Ledger) Fires() []*Fire {
	return slices.SortedFunc(maps.Values(l.fires), func(a, b *Fire) int { return a.At.Compare(b.At) })
}

// Empty reports whether there is no receipt.
func (l *Ledger) Empty() bool { return len(l.fires) == 0 }

// Backlogged reports whether the ledger holds more fires than are always kept.
func (l *Ledger) Backlogged() bool { return len(l.fires) > minFires }

// Revision returns that of the newest receipt from the start of a span to its end, or 0.
func (l *Ledger) Revision(span Span) (revision int64) {
	for _, f := range l.fires {
		if !f.At.Before(span.Since) && !f.At.After(span.At) {
			revision = max(revision, f.Revision)
		}
	}
	return revision
}

// Excess returns the oldest fires, which must go for the ledger to be within its bounds.
//
// The bounds are half as large again for a fire that a released run is about to read.
// Otherwise the run that ends a long pause would lose its results to the next fire.
func (l *Ledger) Excess(now time.Time, aboutToRead func(*Fire) bool) (excess []*Fire) {
	fires, bytes := l.Fires(), l.bytes
	for i, f := range fires {
		left := len(fires) - i
		// A backfill's fires are old from the start, so they also get a day.
		past := func(halves int) bool {
			aged := now.Sub(f.At) > MaxAge/2*time.Duration(halves) && now.Sub(f.seen) > 24*time.Hour
			return left > minFires && (left > MaxFires/2*halves || bytes > MaxBytes/2*halves || aged)
		}
		if !past(2) {
			continue
		}
		if !past(3) && aboutToRead(f) {
			break
		}
		excess, bytes = append(excess, f), bytes-f.bytes
	}
	return excess
}

// Closed reports whether every shard has run for this time, well or badly.
func (f *Fire) Closed() bool { return f != nil && len(f.receipts) >= f.Shards }

// Succeeded reports whether every shard has succeeded for this time.
func (f *Fire) Succeeded() bool { return f.Closed() && f.failed == 0 }

// Span returns the widest of the runs' windows.
func (f *Fire) Span() Span {
	since := f.At.UnixMicro()
	for s := range f.sinces {
		since = min(since, s)
	}
	return Span{time.UnixMicro(since).UTC(), f.At}
}

// Queues returns the queues that hold the runs' sub-tasks. A rerun that does not fan
// out again keeps those of the earlier run.
func (f *Fire) Queues() []string { return slices.Sorted(maps.Keys(f.queues)) }

// FannedOut returns the shards whose runs have fanned out.
func (f *Fire) FannedOut() (shards []int) {
	for shard, receipts := range f.receipts {
		if slices.ContainsFunc(receipts, func(e entry) bool { return len(e.queues) > 0 }) {
			shards = append(shards, shard)
		}
	}
	return shards
}

func (f *Fire) newest(shard int) entry { return f.receipts[shard][len(f.receipts[shard])-1] }

// Outstanding returns the shards that have failed, and those that have not run.
func (f *Fire) Outstanding() (failed, missing []int) {
	for shard := range f.Shards {
		if len(f.receipts[shard]) == 0 {
			missing = append(missing, shard)
		} else if f.newest(shard).failed {
			failed = append(failed, shard)
		}
	}
	return failed, missing
}
