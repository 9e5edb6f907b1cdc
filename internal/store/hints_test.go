package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/task"
)

func TestHintsAgreeWithTheFullTask(t *testing.T) {
	at := time.Date(2030, 1, 1, 0, 0, 0, 1, time.UTC)
	for want, task := range map[int64]task.Record{
		at.UnixMilli() + 1:    {State: task.Pending, At: at, Param: `"at":"x"`},
		at.UnixMilli() + 1001: {State: task.Pending, At: at, NotBefore: at.Add(time.Second)},
		0:                     {State: task.Running, Owner: "node", At: at},
		Never:                 {State: task.Failed, At: at},
	} {
		require.Equal(t, want, DueOf(encode(task)))
	}
}

func FuzzDueOf(f *testing.F) {
	f.Add([]byte(`{"state":"pending","at":"2030-01-01T00:00:00Z"}`))
	f.Add([]byte(`{"state":"pending","notBefore":"`))
	f.Fuzz(func(t *testing.T, value []byte) { require.GreaterOrEqual(t, DueOf(value), int64(Never)) })
}
