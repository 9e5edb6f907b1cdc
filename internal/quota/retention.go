package quota

import (
	"math/bits"
	"time"
)

// SuccessAge and FailureAge are how long entries of run history are kept.
const (
	SuccessAge = 30 * 24 * time.Hour
	FailureAge = 90 * 24 * time.Hour
)

// Rank orders entries of run history by how long to keep them. Successes rank below all
// others, and older ones below newer ones. There are two ranks to each doubling of the age.
type Rank int

const (
	// Expired is the rank of an entry that is past its age.
	Expired Rank = -1
	ranks   Rank = 128
)

// RankOf returns the rank of an entry. A success that fixed a failure does not count as a success.
func RankOf(age time.Duration, success bool) Rank {
	seconds := uint64(max(age, 0) / time.Second)
	old := Rank(bits.Len64(seconds * seconds))
	switch {
	case age > FailureAge, success && age > SuccessAge:
		return Expired
	case success:
		return ranks/2 - 1 - old
	}
	return ranks - 1 - old
}

// RankSizes holds the bytes of the entries of each rank.
type RankSizes [ranks]int64

// LowestKept returns the lowest rank that fits the budget, together with all above it.
func (s *RankSizes) LowestKept(budget int64) Rank {
	keep := ranks
	for ; keep > 0 && s[keep-1] <= budget; keep-- {
		budget -= s[keep-1]
	}
	return keep
}
