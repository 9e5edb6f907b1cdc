package flow_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
)

func TestABackfillWithinAWiderRunEndsNoWindow(t *testing.T) {
	a := upstream("a", 0, 30)
	for since := 0; since < 20; since += 10 {
		a.Put(scheduler.Receipt{Since: at(since), Fire: at(since + 10), Shards: 1, Request: 1}, 2, 0, at(40))
	}
	require.Equal(t, "(0,30]", release(&flow.State{}, nil, a))
}

func TestAWindowThatEndsOnABackfillNeedsTheLaterReceipts(t *testing.T) {
	output := flow.Output{Window: flow.Span{Since: at(0), At: at(10)}}
	output.AddReceipt(scheduler.Receipt{Since: at(0), Fire: at(10), Shards: 1, Request: 1}, 2)
	require.False(t, output.EndsEvenly())
	output.AddReceipt(scheduler.Receipt{Since: at(0), Fire: at(10), Shards: 1, Failed: true}, 1)
	require.True(t, output.EndsEvenly())
}
