package relay

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestABlockedReceiverCostsOnlyItsOwnItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []int
		gate := make(chan struct{})
		r := New(2, func(i int) { <-gate; got = append(got, i) })
		r.Send(0)
		synctest.Wait()
		for i := 1; i < 5; i++ {
			r.Send(i)
		}
		r.Flush(time.Second)
		require.EqualValues(t, 2, r.Dropped())

		close(gate)
		r.Flush(time.Second)
		require.Equal(t, []int{0, 1, 2}, got)
	})
}
