package failover_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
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
		want := failover.Record{Since: at(0), Pending: failover.Pending{Next: at(1), Checkpoint: failover.Bytes(checkpoint)}}
		var got failover.Record
		require.NoError(t, json.Unmarshal(mustJSON(want), &got))
		require.Equal(t, want, got)
	})
}
