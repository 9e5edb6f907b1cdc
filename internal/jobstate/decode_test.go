package jobstate_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
)

func TestKindIsNotConfusedByUsersText(t *testing.T) {
	for spec, want := range map[string]jobstate.Kind{
		`{"name":"a","queue":true}`:                             jobstate.Queue,
		`{"name":"a","broadcast":true}`:                         jobstate.Broadcast,
		`{"name":"a","selector":{"queue":"x","broadcast":"y"}}`: jobstate.Sharded,
	} {
		j, err := jobstate.Decode([]byte(`{"spec":`+spec+`,"generation":1}`), 5)
		require.NoError(t, err)
		require.Equal(t, want, j.Kind, spec)
	}
}

func TestASpecFromANewerBuildCanBePlacedAndEditedButNotRun(t *testing.T) {
	const spec = `{"name":"pay","retries":{"most":3},"schedule":"@daily","shards":4,"unheardOf":[1]}`
	stored := []byte(`{"spec":` + spec + `,"generation":2}`)

	j, err := jobstate.Decode(stored, 5)
	require.NoError(t, err)
	require.Equal(t, 4, j.Spec.Shards)
	require.EqualValues(t, 2, j.Generation)
	_, err = j.Parse("ns")
	require.ErrorContains(t, err, "retries")

	record, err := jobstate.DecodeRecord(stored)
	require.NoError(t, err)
	paused, err := json.Marshal(record.Pause(time.Now()).Spec)
	require.NoError(t, err)
	require.JSONEq(t, spec, string(paused))
}

func FuzzParse(f *testing.F) {
	f.Add(`{"spec":{"name":"a","schedule":"@hourly","shards":2},"generation":1,"pauses":[{"from":"2030-01-01T00:00:00Z"}]}`)
	f.Add(`{"spec":{"name":"a","schedule":"@daily","shards":1},"generation":1,"former":[{"timing":{"schedule":"?"}}]}`)
	f.Add(`{"spec":{"shards":-1},"generation":"1"}`)
	f.Fuzz(func(t *testing.T, stored string) {
		if parsed, err := jobstate.Parse("ns", []byte(stored), 1); err == nil {
			now := time.Date(2029, 1, 1, 0, 0, 0, 0, time.UTC)
			next := parsed.FireAfter(now)
			require.True(t, next.IsZero() || next.After(now))
			require.Positive(t, parsed.Spec.Shards)
		}
	})
}
