package flow

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
)

// These are the retention limits. Past any of them, a job's oldest fire is given up.
const (
	MaxFires = 2000
	// MaxBytes counts receipts and the results of sub-tasks.
	MaxBytes = 64 << 20
	// MaxAge allows for a window of one month, and another month in which to rerun it.
	MaxAge = 62 * 24 * time.Hour
	// minFires is how many fires are kept whatever their size and age.
	minFires = 4
)

// ReceiptOverhead is the bytes that a receipt takes beyond its value, in etcd and in the leader.
const ReceiptOverhead = 200

// Receipts holds one job's receipts. The zero value is empty.
type Receipts struct {
	// fires is by time, in microseconds.
	fires map[int64]*Fire
	bytes int
}

// Fire holds a job's receipts for one scheduled time or trigger.
type Fire struct {
	At time.Time
	// Shards is how many shards have to run.
	Shards int
	// Revision is that of the newest receipt.
	Revision int64

	// receipts holds each shard's, oldest first. A rerun adds one.
	receipts map[int][]storedReceipt
	// These count each shard's newest receipt: those that failed, those of a rerun or a backfill, and
	// all by the start of their window.
	failed, reruns int
	starts         map[int64]int
	// onlyRequested counts the shards whose first receipt is that of a rerun or a backfill.
	onlyRequested int
	// These count all receipts: those with a result, and by the queues that they fanned out to.
	results int
	queues  map[string]int
	// bytes includes subTaskBytes.
	bytes, subTaskBytes int
	// seen is when the first receipt was added.
	seen time.Time
}

type storedReceipt struct {
	request, revision, since int64
	failed, result           bool
	queues                   []string
	bytes                    int
}

// Put adds or replaces a receipt that takes so many bytes.
func (rs *Receipts) Put(r scheduler.Receipt, revision int64, bytes int, now time.Time) {
	f := rs.Fire(r.Fire)
	if f == nil {
		f = &Fire{At: r.Fire, receipts: map[int][]storedReceipt{}, starts: map[int64]int{}, queues: map[string]int{}, seen: now}
		if rs.fires == nil {
			rs.fires = map[int64]*Fire{}
		}
		rs.fires[r.Fire.UnixMicro()] = f
	}
	if revision >= f.Revision {
		f.Shards, f.Revision = r.Shards, revision
	}
	all := append(f.without(r.Shard, r.Request), storedReceipt{r.Request, revision, r.Since.UnixMicro(), r.Failed, r.Result != nil, r.Queues, bytes})
	slices.SortStableFunc(all, func(a, b storedReceipt) int { return cmp.Compare(a.revision, b.revision) })
	rs.replace(f, r.Shard, all)
}

// Remove drops a receipt, if it is there.
func (rs *Receipts) Remove(at time.Time, shard int, request int64) {
	f := rs.Fire(at)
	if f == nil {
		return
	}
	rs.replace(f, shard, f.without(shard, request))
	if len(f.receipts) == 0 {
		rs.bytes -= f.bytes
		delete(rs.fires, at.UnixMicro())
	}
}

func (f *Fire) without(shard int, request int64) []storedReceipt {
	return slices.DeleteFunc(slices.Clone(f.receipts[shard]), func(e storedReceipt) bool { return e.request == request })
}

func (rs *Receipts) replace(f *Fire, shard int, receipts []storedReceipt) {
	rs.count(f, f.receipts[shard], -1)
	rs.count(f, receipts, 1)
	f.receipts[shard] = receipts
	if len(receipts) == 0 {
		delete(f.receipts, shard)
	}
}

func (rs *Receipts) count(f *Fire, receipts []storedReceipt, by int) {
	if len(receipts) == 0 {
		return
	}
	for _, e := range receipts {
		f.bytes, rs.bytes = f.bytes+by*e.bytes, rs.bytes+by*e.bytes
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
	if receipts[0].request != 0 {
		f.onlyRequested += by
	}
	add(f.starts, newest.since, by)
}

func add[K comparable](counts map[K]int, key K, by int) {
	counts[key] += by
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// SetSubTaskBytes sets the size of the results of a fire's sub-tasks.
func (rs *Receipts) SetSubTaskBytes(f *Fire, bytes int) {
	more := bytes - f.subTaskBytes
	f.subTaskBytes, f.bytes, rs.bytes = bytes, f.bytes+more, rs.bytes+more
}

// Fire returns the receipts for a time, or nil if there are none.
func (rs *Receipts) Fire(at time.Time) *Fire { return rs.fires[at.UnixMicro()] }

// Fires returns all fires, oldest first.
func (rs *Receipts) Fires() []*Fire {
	return slices.SortedFunc(maps.Values(rs.fires), func(a, b *Fire) int { return a.At.Compare(b.At) })
}

// Empty reports whether there is no receipt.
func (rs *Receipts) Empty() bool { return len(rs.fires) == 0 }

// Backlogged reports whether there are more fires than are always kept.
func (rs *Receipts) Backlogged() bool { return len(rs.fires) > minFires }

// Revision returns the revision of the newest receipt in a span, including its start, or 0.
func (rs *Receipts) Revision(span Span) (revision int64) {
	for _, f := range rs.fires {
		if !f.At.Before(span.Since) && !f.At.After(span.At) {
			revision = max(revision, f.Revision)
		}
	}
	return revision
}

// OverLimit returns the oldest fires, which must go for the rest to be within the retention limits.
//
// The limits are 50% higher for a fire that a released run is about to read. Otherwise the run
// after a long pause would lose its results as soon as one more fire arrived.
func (rs *Receipts) OverLimit(now time.Time, aboutToRead func(*Fire) bool) (overLimit []*Fire) {
	fires, bytes := rs.Fires(), rs.bytes
	for i, f := range fires {
		left := len(fires) - i
		// A backfill's fires are old from the start, so every fire is kept for at least a day.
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
		overLimit, bytes = append(overLimit, f), bytes-f.bytes
	}
	return overLimit
}

// AllRan reports whether every shard has ended its run for this time, with or without success.
func (f *Fire) AllRan() bool { return f != nil && len(f.receipts) >= f.Shards }

// Succeeded reports whether every shard has succeeded for this time.
func (f *Fire) Succeeded() bool { return f.AllRan() && f.failed == 0 }

// Span returns the widest of the runs' windows.
func (f *Fire) Span() Span {
	since := f.At.UnixMicro()
	for s := range f.starts {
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
		if slices.ContainsFunc(receipts, func(e storedReceipt) bool { return len(e.queues) > 0 }) {
			shards = append(shards, shard)
		}
	}
	return shards
}

func (f *Fire) newest(shard int) storedReceipt { return f.receipts[shard][len(f.receipts[shard])-1] }

// FailedAndMissing returns the shards that have failed, and those that have not run.
func (f *Fire) FailedAndMissing() (failed, missing []int) {
	for shard := range f.Shards {
		if len(f.receipts[shard]) == 0 {
			missing = append(missing, shard)
		} else if f.newest(shard).failed {
			failed = append(failed, shard)
		}
	}
	return failed, missing
}
