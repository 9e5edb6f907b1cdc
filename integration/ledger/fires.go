package ledger

import (
	"maps"
	"slices"
	"time"
)

// fire is all attempts at one job for one time, in the order of their starts.
type fire []*Attempt

func (f fire) at() time.Time { return f[0].ScheduledAt }

// fires returns a job's fires, oldest first.
func fires(attempts []*Attempt) []fire {
	byTime := map[int64]fire{}
	for _, a := range attempts {
		byTime[a.ScheduledAt.UnixMicro()] = append(byTime[a.ScheduledAt.UnixMicro()], a)
	}
	return slices.SortedFunc(maps.Values(byTime), func(a, b fire) int { return a.at().Compare(b.at()) })
}

// search returns the first of the fires that is at t or later.
func search(fires []fire, t time.Time) (i int, exact bool) {
	return slices.BinarySearchFunc(fires, t, func(f fire, t time.Time) int { return f.at().Compare(t) })
}

// offSchedule reports whether the attempt is for a trigger, or follows one.
func (a *Attempt) offSchedule() bool { return a.ScheduledAt.Nanosecond()%int(time.Millisecond) != 0 }

func onSchedule(attempts []*Attempt) []*Attempt {
	return slices.DeleteFunc(slices.Clone(attempts), (*Attempt).offSchedule)
}

// everyShard reports whether each of the fire's shards has such an attempt.
func (f fire) everyShard(has func(*Attempt) bool) bool {
	shards := map[int]bool{}
	for _, a := range f {
		if has(a) {
			shards[a.Shard] = true
		}
	}
	return len(shards) == f[0].Shards
}

// succeededBy takes the zero time to mean ever.
func (a *Attempt) succeededBy(t time.Time) bool {
	return a.Outcome == Succeeded && (t.IsZero() || !a.End.After(t))
}

func (a *Attempt) succeeded() bool { return a.Outcome == Succeeded }

// closed reports whether the attempt was the last one of its run.
func (a *Attempt) closed(retries int) bool {
	return a.Outcome == Succeeded || a.Outcome == Failed && a.Attempt > retries
}

// checkRequested is P6 for the fires of triggers and follow-ups, which come in any
// order, and requires one window for all shards of each.
func (c *checker) checkRequested(f fire) {
	for _, a := range f {
		if a.Shards != f[0].Shards || a.Shard < 0 || a.Shard >= a.Shards {
			c.fail(OneShardCount, a, "is shard %d of %d, and another run of that fire saw %d", a.Shard, a.Shards, f[0].Shards)
		}
		if !a.Since.Equal(f[0].Since) || a.offSchedule() != a.Since.Equal(a.ScheduledAt) {
			c.fail(NoGaps, a, "has a window from %s, which is not that of its fire", stamp(a.Since))
		}
	}
}
