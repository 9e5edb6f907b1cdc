// Package quota decides how Rota shares etcd's space with other applications. It does no
// I/O and reads no clock.
//
// Three policies work from one set of levels, so that they agree. [Admission] refuses work
// that could not be stored when it has grown. The leader's [Compactor] frees history. Each
// node's [Throttle] slows and then holds back its writes if that is not enough.
//
// Where etcd hides its size, admission and the throttle both go by one [OwnSize]. A [Rank] says
// which entries of run history to remove first.
//
// etcd tells only how much is in use, and not how much of that is history. Rota counts the
// history that its own writes make, and takes all else for live data.
package quota

import (
	"fmt"
	"math/bits"
)

// Default is etcd's own quota.
const Default = 2 << 30

// Level is a share of the usable quota, in thousandths.
type Level int64

// The levels, lowest first.
const (
	// compactOwn is where Rota's own history is compacted once it is old, and compactAny
	// where anyone's is.
	compactOwn Level = 500
	compactAny Level = 688
	// Tasks is where live data, with what it may grow to, leaves no room for new work.
	Tasks Level = 750
	// compactEarly is where Rota's own history is compacted at any age, and writes are slowed.
	compactEarly Level = 800
	// Progress is where running tasks can no longer add checkpoints and results.
	Progress Level = 812
	// Small is where even a small piece of work is refused. No work is admitted while more
	// than this is in use, history included.
	Small Level = 875
	// slowest is where writes are slowed the most, and hold where they wait for room.
	slowest Level = 900
	hold    Level = 938
	// compactLast is where even a little of Rota's own history is compacted at any age, so that runs go on.
	compactLast Level = 920
	// Removal is where tasks can no longer be removed in bulk, as a removal takes space until it is compacted.
	Removal Level = 969
)

// Space is how full etcd is.
type Space struct {
	// Size, which the quota limits, includes free pages. It never shrinks by itself.
	Size, InUse, Quota int64
	// Assumed means that neither etcd nor the configuration tells the quota.
	Assumed bool
	// Estimated means that etcd does not tell its size either. See Estimate.
	Estimated bool
	// Alarm means that etcd refuses writes already.
	Alarm bool
}

// At returns a level in bytes. Some room is set aside first, as each commit copies the
// pages that it changes. That matters only in a small quota.
func (s Space) At(l Level) int64 { return (s.Quota - min(s.Quota/4, 1<<20)) * int64(l) / 1000 }

// Headroom returns how large one transaction may be. etcd raises its alarm if the file's
// size and a request together reach the quota, however many of the file's pages are free.
func (s Space) Headroom() int64 { return (s.Quota - s.Size) / 2 }

// PerRevision returns how much one transaction may turn into history. A compaction cannot
// free less than a revision at a time, and first copies every page that it frees a value from.
func (s Space) PerRevision() int64 { return s.Quota / 128 }

// Measured returns the space of an etcd that tells its size. The quota is 0 if it is not known.
func Measured(size, inUse, quota int64) Space {
	if quota > 0 {
		return Space{Size: size, InUse: inUse, Quota: quota}
	}
	// A file that has outgrown the default shows that the quota was raised.
	return Space{Size: size, InUse: inUse, Quota: max(Default, int64(1)<<bits.Len64(uint64(size))), Assumed: true}
}

// Estimate returns the space of an etcd that does not tell its size, from what Rota has
// stored there. It leaves a quarter of the quota for what it cannot see.
func Estimate(own, quota int64) Space {
	s := Measured(0, 0, quota)
	s.InUse, s.Estimated = own+s.Quota/4, true
	return s
}

// Tight reports whether space may soon be needed.
func (s Space) Tight() bool { return s.InUse > s.At(compactOwn) }

// Step is how much one process may write between two readings of etcd's size.
func (s Space) Step() int64 { return s.Quota / 256 }

// Stored returns the space that a key and value of the given size take in etcd's file.
//
// Pages are filled to nine tenths, and a larger value shares a run of whole pages with one
// other. So a value just over half a page takes a whole one.
func Stored(bytes int) int64 {
	const header, page = 64, 4096
	n := int64(bytes) + header
	if perPage := page * 9 / 10 / n; perPage >= 2 {
		return page / perPage
	}
	return (2*n + 16 + page - 1) / page * page / 2
}

// Text writes a number of bytes for people.
func Text(bytes int64) string {
	if bytes < 10<<20 {
		return fmt.Sprintf("%d KiB", (bytes+1023)>>10)
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}
