package scheduler_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

func TestAFollowUpThatNeverRanStartsItsScheduleAtTheChange(t *testing.T) {
	var j jobstate.Record
	require.NoError(t, json.Unmarshal([]byte(`{"spec":{"name":"report","after":["pay"]},`+
		`"declared":{"name":"report","schedule":"@hourly"},"generation":1}`), &j))
	next, ready := scheduler.Resize(j, nil, 1, origin.Add(150*time.Minute))
	require.True(t, ready)
	require.Equal(t, origin.Add(2*time.Hour), next.FirstSince)
}
