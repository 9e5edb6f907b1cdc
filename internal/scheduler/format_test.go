package scheduler_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// Users keep these IDs in unique indexes, so this test must never change.
func TestRunIDFormat(t *testing.T) {
	s := newScript(t, job.Spec{Name: "结算/50%", Schedule: "@every 1250ms", TimeZone: "Asia/Shanghai"})
	s.advance(2)
	require.Equal(t, "ns/结算%2F50%25/0/2027-03-01T12:00:01.250Z", s.run.ID)
	require.Equal(t, "Asia/Shanghai", s.run.ScheduledAt.Location().String())
}

func TestBytesKeepTextReadable(t *testing.T) {
	require.Equal(t, `"row 7"`, string(mustJSON(failover.Bytes("row 7"))))
	require.Equal(t, `{"base64":"/wA="}`, string(mustJSON(failover.Bytes("\xff\x00"))))
}

func FuzzRecordRoundTrip(f *testing.F) {
	for _, checkpoint := range []string{"", "row 7", "\xff\x00", "\xed\xa0\x80", `{"base64":"AA=="}`, "null", "<\u2028\ufffd>"} {
		f.Add(checkpoint)
	}
	f.Fuzz(func(t *testing.T, checkpoint string) {
		want := scheduler.Record{Since: at(0), Pending: scheduler.Pending{Next: at(1), Checkpoint: failover.Bytes(checkpoint)}}
		var got scheduler.Record
		require.NoError(t, json.Unmarshal(mustJSON(want), &got))
		require.Equal(t, want, got)
	})
}

// Whatever the text, Runs keeps to its limit, and a lower limit only cuts the list short.
func FuzzRecentSuccesses(f *testing.F) {
	for _, recent := range []string{
		"", "@a 1000/5/7 1000/5/7/2/3000 @b%20c 1000/-5/0", "1/2/3", "@", "@%zz 1/2/3  x 1/2 1/2/3/4/5/6", "9223372036854775807/9223372036854775807/1",
	} {
		f.Add(recent, 2)
	}
	f.Fuzz(func(t *testing.T, recent string, most int) {
		end := scheduler.HistoryEntry{ScheduledAt: at(0), Shard: 3}
		all, some := scheduler.RecentSuccesses(recent).Runs(end, len(recent)), scheduler.RecentSuccesses(recent).Runs(end, most)
		require.Len(t, some, min(max(most, 0), len(all)))
		for i, run := range some {
			require.Equal(t, all[i], run)
			require.True(t, run.Outcome == job.Succeeded && run.Shard == 3 && (i > 0 || run.ScheduledAt.Equal(at(0))))
		}
	})
}

// A field that AppendJSON did not know would be lost from every record.
func TestAppendJSONWritesEveryField(t *testing.T) {
	var fill func(field reflect.Value, each func())
	fill = func(field reflect.Value, each func()) {
		values := map[reflect.Kind][]any{reflect.String: {"a", `"<é`}, reflect.Bool: {true}, reflect.Int: {7}, reflect.Int64: {7},
			reflect.Pointer: {&scheduler.RequestedRun{}}}[field.Kind()]
		if field.Type() == reflect.TypeFor[time.Time]() {
			values = []any{at(1.5)}
		} else if field.Kind() == reflect.Struct {
			for _, inner := range field.Fields() {
				fill(inner, each)
			}
			return
		}
		require.NotEmpty(t, values, field.Type())
		for _, value := range values {
			field.Set(reflect.ValueOf(value).Convert(field.Type()))
			each()
		}
		field.SetZero()
	}
	var r scheduler.Record
	same := func() { require.Equal(t, "x"+string(mustJSON(r)), string(r.AppendJSON([]byte("x")))) }
	same()
	fill(reflect.ValueOf(&r).Elem(), same)
}
