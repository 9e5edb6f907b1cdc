package clustertest

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
)

// WaitLimit ends a wait that would otherwise hang. It asserts no speed.
const WaitLimit = 90 * time.Second

// Poll reports whether done returned true within the WaitLimit. Any goroutine may call it.
func Poll(done func() bool) bool {
	for began := time.Now(); ; {
		asked := time.Now()
		if done() {
			return true
		} else if asked.Sub(began) > WaitLimit {
			return false
		}
		// Asking less often as time passes, and when asking is costly, leaves the CPU to what is waited for.
		pause := min(5*time.Millisecond+asked.Sub(began)/8, 100*time.Millisecond)
		time.Sleep(max(pause, min(time.Since(asked), 2*time.Second)))
	}
}

// Until ends the test unless done returns true within the WaitLimit.
func (c *Cluster) Until(what string, done func() bool) {
	c.Helper()
	if !Poll(done) {
		c.Fatal("gave up waiting until " + what)
	}
}

// AwaitState returns a shard's status once it is in a state.
func (c *Cluster) AwaitState(name string, index int, state rota.ShardState) (found rota.ShardStatus) {
	c.Helper()
	c.Until(fmt.Sprintf("shard %d of %s is %s", index, name, state), func() bool {
		if shards := c.Status(name).Shards; index < len(shards) {
			found = shards[index]
		}
		return found.State == state
	})
	return found
}

// AwaitRequest takes the results of a call such as Trigger, and returns how the request ended.
func (c *Cluster) AwaitRequest(request rota.Request, err error) (progress rota.Progress) {
	c.Helper()
	require.NoError(c, err)
	c.Until("the request is done", func() bool {
		progress, err = c.Progress(c.Ctx, request.Job, request.ID)
		require.NoError(c, err)
		return progress.Done
	})
	return progress
}
