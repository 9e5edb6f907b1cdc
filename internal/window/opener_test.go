package window

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAWindowIsNotOpenedAgainAfterAResize(t *testing.T) {
	failure := Failure{Window: Window{Since: time.Unix(10, 0).UTC(), At: time.Unix(20, 0).UTC()}}
	records := map[Subject]Windows{}
	for shard, wantChanged := range []int{1, 0} {
		former := Windows{Inputs: Inputs{Shards: 2}}
		former.Fail(failure, Past{})
		records[Subject{Generation: 1, Shard: shard}] = former
		require.Len(t, NewOpener(2, records).Open(0, Inputs{Shards: 3}, failure), wantChanged, "%d of 2 former shards have it open", shard+1)
	}
}
