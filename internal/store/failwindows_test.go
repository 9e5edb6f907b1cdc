package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/window"
)

func TestAWindowIsNotOpenedAgainAfterAResize(t *testing.T) {
	failure := window.Failure{Window: window.Window{Since: time.Unix(10, 0).UTC(), At: time.Unix(20, 0).UTC()}}
	former := make([]StoredWindows, 2)
	for shard := range former {
		w := &former[shard]
		w.ID, w.Shards = WindowsID{Job: "report", Subject: window.Subject{Generation: 1, Shard: shard}}, len(former)
		w.Fail(failure, window.Past{})
	}
	layout := jobstate.Layout{Shards: 3, Generation: 2}
	require.Empty(t, NewWindowOpener("report", layout, former).Open(0, failure))
	require.Len(t, NewWindowOpener("report", layout, former[:1]).Open(0, failure), 1, "only some shards have it open")
}
