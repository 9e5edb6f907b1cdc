package quota

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// Counts arrive late and out of order, and so do the answers to writes.
func TestOwnSizeMissesNoWriteAndCountsNoneTwice(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 3))
		var own OwnSize
		sizes := []int64{0} // By revision.
		for revision := int64(1); revision < 200; revision++ {
			bytes := r.Int64N(1000)
			sizes = append(sizes, sizes[revision-1]+bytes)
			if at := r.Int64N(revision + 1); r.IntN(3) == 0 {
				own.Counted(sizes[at], at)
			}
			own.Wrote(bytes, revision)
			require.Equal(t, sizes[revision], own.Bytes(), "seed %d", seed)
		}
	}
}

func TestOwnSizeIsBoundedAndNeverTooLowWithoutACount(t *testing.T) {
	const writes = 10 * maxLater
	var own OwnSize
	for revision := range int64(writes) {
		own.Wrote(1, revision+1)
	}
	require.LessOrEqual(t, len(own.later), maxLater)
	require.EqualValues(t, writes, own.Bytes())
	own.Counted(writes/2, writes/2)
	require.GreaterOrEqual(t, own.Bytes(), int64(writes))
	own.Counted(writes, writes)
	require.EqualValues(t, writes, own.Bytes())
}
