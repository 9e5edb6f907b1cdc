package failover_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
)

func TestAFollowUpThatNeverRanStartsItsScheduleAtTheChange(t *testing.T) {
	var j failover.Job
	require.NoError(t, json.Unmarshal([]byte(`{"spec":{"name":"report","after":["pay"]},`+
		`"declared":{"name":"report","schedule":"@hourly"},"generation":1}`), &j))
	next, ready := j.Resize(nil, 1, hours(2.5))
	require.True(t, ready)
	require.Equal(t, hours(2), next.FirstSince)
}
