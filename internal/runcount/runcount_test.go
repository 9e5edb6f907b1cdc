package runcount

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func counted(lease string, successes, failures int) rota.ShardStatus {
	return rota.ShardStatus{Lease: lease, Successes: successes, Failures: failures}
}

func status(spec job.Spec, shards ...rota.ShardStatus) rota.JobStatus {
	for i := range shards {
		shards[i].Shard = i
	}
	return rota.JobStatus{Spec: spec, Shards: shards}
}

func describe(change Change) string {
	var words []string
	for _, s := range change.Shards {
		words = append(words, fmt.Sprintf("%d:+%d/+%d", s.Status.Shard, s.Successes, s.Failures))
		if s.Restarted {
			words = append(words, "restarted")
		}
	}
	if change.Incomplete {
		words = append(words, "incomplete")
	}
	return strings.Join(words, " ")
}

func TestChangeAfterSeveralReads(t *testing.T) {
	t.Parallel()
	plain, named, broadcast := job.Spec{}, job.Spec{ShardParams: []string{"east"}}, job.Spec{Broadcast: true}
	one := status(plain, counted("a", 5, 2))
	corrupt := status(plain, rota.ShardStatus{State: rota.ShardInvalid})
	twoNodes := status(broadcast, counted("a", 5, 0), counted("b", 1, 1))
	type reads = []rota.JobStatus
	for name, c := range map[string]struct {
		reads reads
		want  string
	}{
		"a new job":               {reads{one}, "0:+5/+2"},
		"no run":                  {reads{one, one}, ""},
		"runs under a new owner":  {reads{one, status(plain, counted("b", 8, 3))}, "0:+3/+1"},
		"fewer successes":         {reads{one, status(plain, counted("a", 1, 4))}, "0:+1/+4 restarted incomplete"},
		"fewer failures":          {reads{one, status(plain, counted("a", 9, 0))}, "0:+9/+0 restarted incomplete"},
		"more shards":             {reads{one, status(plain, counted("a", 0, 0), counted("a", 1, 0))}, "1:+1/+0 restarted incomplete"},
		"other shard parameters":  {reads{one, status(named, counted("a", 5, 2))}, "incomplete"},
		"a corrupt record":        {reads{one, corrupt}, ""},
		"a repaired record":       {reads{one, corrupt, status(plain, counted("a", 6, 2))}, "0:+1/+0"},
		"a broadcast node leaves": {reads{twoNodes, status(broadcast, counted("b", 2, 1))}, "0:+1/+0 incomplete"},
		"a broadcast node rejoins": {
			reads{twoNodes, status(broadcast, counted("b", 1, 2), counted("c", 5, 0))}, "0:+0/+1 incomplete",
		},
	} {
		var snapshot Snapshot
		var change Change
		for i := range c.reads {
			snapshot, change = snapshot.Next(&c.reads[i])
		}
		require.Equal(t, c.want, describe(change), name)
	}
}
