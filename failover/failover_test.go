package failover_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/job"
)

var (
	noon    = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	errBank = errors.New("the bank is down")
)

func TestTheGuardEndsBeforeTheLease(t *testing.T) {
	var guard failover.Guard
	require.False(t, guard.Holds(noon))

	guard = guard.Renewed(noon, 10*time.Second)
	require.True(t, guard.AllowsStart(noon.Add(9*time.Second-1)))
	require.False(t, guard.Holds(noon.Add(9*time.Second)))
	require.Equal(t, guard, guard.Renewed(noon.Add(-time.Second), 10*time.Second), "a late answer to an earlier keep-alive")
	require.Equal(t, 1500*time.Millisecond, failover.Guard{}.Renewed(noon, 2*time.Second).Left(noon))
}

func TestAShardIsTakenOnlyFromAnOwnerThatIsGone(t *testing.T) {
	alive := func(node string) bool { return node != "dead" }
	for owner, want := range map[string]failover.Claim{"": {IfRevision: 7}, "self": {IfRevision: 7}, "dead": {IfRevision: 7, IfGone: "dead"}} {
		var o failover.Ownership
		require.True(t, o.StartRead())
		o.Loaded(7)
		claim, ok := o.Claim("self", owner, alive)
		require.True(t, ok)
		require.Equal(t, want, claim)

		o.StartWrite(false)
		require.False(t, o.Owned())
		require.True(t, o.Stored())
		o.StartWrite(true)
		require.True(t, o.Owned(), "until the release has landed")
		require.False(t, o.Stored())
		require.False(t, o.Owned())
	}

	var o failover.Ownership
	o.Loaded(7)
	_, ok := o.Claim("self", "other", alive)
	require.False(t, ok)
	require.False(t, o.StartRead())
	o.Stale()
	require.True(t, o.StartRead())
}

func TestNewsDuringAReadOrAnAcquireIsNotLost(t *testing.T) {
	var o failover.Ownership
	o.StartRead()
	o.Stale()
	o.Loaded(7)
	require.True(t, o.StartRead())

	o.Loaded(8)
	o.StartWrite(false)
	o.Stale()
	o.Refused(true)
	require.False(t, o.Taken(), "the owner that was alive may be the node that has left")
}

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		name   string
		failed int
		ending failover.Ending
		want   job.Outcome
	}{
		{"success after a cancellation", 0, failover.Ending{Cause: job.ErrKilled}, job.Succeeded},
		{"an error", 1, failover.Ending{Err: errBank}, job.Retrying},
		{"the last error", 2, failover.Ending{Err: errBank}, job.Failed},
		{"a permanent error", 0, failover.Ending{Err: job.Permanent(errBank)}, job.Failed},
		{"a timeout", 0, failover.Ending{Err: errBank, Cause: job.ErrTimeout}, job.Retrying},
		{"a kill", 0, failover.Ending{Err: errBank, Cause: job.ErrKilled}, job.Failed},
		{"a lost lease", 2, failover.Ending{Err: errBank, Cause: job.ErrLeaseLost}, job.Interrupted},
		{"a yield", 2, failover.Ending{Err: job.ErrYield, AskedToYield: true}, job.Interrupted},
		{"a yield that nobody asked for", 2, failover.Ending{Err: job.ErrYield}, job.Failed},
	} {
		require.Equal(t, c.want, failover.Attempts{Failed: c.failed}.Outcome(&job.Spec{Retries: 2}, c.ending), c.name)
	}
}

func TestOnlyCrashesInARowWhileAloneStopARun(t *testing.T) {
	var a failover.Attempts
	crash := func(o failover.Overlap) time.Time {
		a.Suspicion = a.During(o)
		return a.Crashed(noon, 0.5)
	}
	alone, beside := failover.Overlap{}, failover.Overlap{Earlier: true}
	require.Zero(t, crash(alone), "the first recovery does not wait")
	require.True(t, crash(beside).After(noon))
	for range 5 {
		crash(alone)
		crash(beside)
	}
	crash(alone)
	require.False(t, a.CrashedTooOften())
	crash(alone)
	require.True(t, a.CrashedTooOften())

	var run job.Run
	a.Describe(&run)
	require.Equal(t, job.Run{Attempt: 1, Recovered: true}, run, "crashes use up no retry")
}
