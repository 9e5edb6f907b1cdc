//go:build unix

package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/job"
)

func TestTaskThatKillsItsProcessFails(t *testing.T) {
	t.Parallel()
	// With one partition and one worker, every other task stands behind it.
	queue := &job.Queue{Name: "tasks", Partitions: 1, MaxPerNode: 1}
	f := startFleet(t, 2, setup{ttl: shortTTL, jobs: []work{tick}, queue: queue})
	put := func(id string, how conduct) {
		require.Equal(t, ledger.Done, f.call(f.operator, patience, ledger.Put, job.Task{ID: id, At: dueIn(0), Param: string(how)}))
	}
	others := 0
	putOther := func() { others++; put(fmt.Sprint("other-", others), quick) }
	ended := func(outcome ledger.Outcome) attempts {
		return f.attempts(queue.Name).where(func(a *ledger.Attempt) bool { return a.Outcome == outcome })
	}
	failed := func() bool {
		status, _ := f.operator.GetTask(t.Context(), queue.Name, "poison")
		return status.State == rota.TaskFailed
	}

	cure := f.turnOn(poisonOn)
	put("poison", poisonous)
	f.await("the task to fail", func() bool {
		done := failed()
		if len(f.live()) < 2 {
			f.join()
			putOther()
		}
		return done
	})
	putOther()
	f.await("the other tasks", func() bool {
		f.retryFailed("other-")
		succeeded := map[string]bool{}
		for _, a := range ended(ledger.Succeeded) {
			succeeded[a.TaskID] = true
		}
		return len(succeeded) == others
	})
	require.True(t, failed(), "it did not stay failed")
	if len(f.lapsed()) == 0 { // A lease lost to a busy machine counts as a crash too.
		require.Len(t, ended(ledger.Fatal), 4, "the first try and three recoveries")
	}

	cure() // Coming to rest retries it.
	f.finish()
}
