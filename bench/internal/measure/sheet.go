// Package measure takes the benchmarks' readings and prints them.
package measure

import (
	"sync/atomic"
	"time"
)

// Sheet notes when each of a known set of runs started. Each run has a slot of
// its own, so a handler takes no lock, allocates nothing and does no I/O.
type Sheet struct {
	slots   []atomic.Int64
	started atomic.Int64
	repeats atomic.Int64
}

// NewSheet returns a sheet for runs 0 to n-1.
func NewSheet(n int) *Sheet { return &Sheet{slots: make([]atomic.Int64, n)} }

// Note records a start. It ignores a run that is not on the sheet.
func (s *Sheet) Note(run int, at time.Time) {
	switch {
	case run < 0 || run >= len(s.slots):
	case s.slots[run].CompareAndSwap(0, at.UnixNano()):
		s.started.Add(1)
	default:
		s.repeats.Add(1)
	}
}

// Started counts the distinct runs noted so far.
func (s *Sheet) Started() int { return int(s.started.Load()) }

// Starts returns a copy of the sheet.
func (s *Sheet) Starts() Starts {
	starts := Starts{At: make([]int64, len(s.slots)), Repeats: int(s.repeats.Load())}
	for run := range s.slots {
		starts.At[run] = s.slots[run].Load()
	}
	return starts
}

// Starts is the content of one sheet, or of several merged.
type Starts struct {
	// At holds each run's first start in Unix nanoseconds, or 0 if it had none.
	At []int64
	// Repeats counts the starts after a run's first.
	Repeats int
}

// Merge combines the sheets that several replicas kept of the same runs.
func Merge(sheets []Starts) Starts {
	all := Starts{At: make([]int64, len(sheets[0].At))}
	for _, sheet := range sheets {
		all.Repeats += sheet.Repeats
		for run, at := range sheet.At {
			switch {
			case at == 0:
			case all.At[run] == 0:
				all.At[run] = at
			default:
				all.At[run] = min(all.At[run], at)
				all.Repeats++
			}
		}
	}
	return all
}

// Lateness has one sample for each run that started.
func (s Starts) Lateness(due func(run int) time.Time) Samples {
	var late []time.Duration
	for run, at := range s.At {
		if at != 0 {
			late = append(late, time.Unix(0, at).Sub(due(run)))
		}
	}
	return Sorted(late)
}
