package inspect

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/etcdfake"
	"github.com/rota/rota/internal/explain"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
)

// fixture is a namespace that starts empty.
type fixture struct {
	Reader
	t      *testing.T
	ctx    context.Context
	client *clientv3.Client
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	client := etcdfake.New().Client(t)
	return &fixture{Reader{connection.New(client, "test")}, t, t.Context(), client}
}

func (f *fixture) put(key, value string) {
	_, err := f.client.Txn(f.ctx).Then(clientv3.OpPut("/rota/test/"+key, value)).Commit()
	require.NoError(f.t, err)
}

func (f *fixture) putJob(name, spec string) {
	f.put(store.JobKey(name), fmt.Sprintf(`{"spec":{"name":%q,"shards":2,%s},"generation":1}`, name, spec))
}

func TestAJobLooksTheSameAloneAndInTheList(t *testing.T) {
	f := newFixture(t)
	f.putJob("follower", `"after":["pay"]`)
	f.putJob("mail", `"schedule":"@manual","queue":true`)
	f.putJob("orphan", `"after":["gone"]`)
	f.put(store.JobKey("pay"), `{"spec":{"name":"pay","shards":2,"schedule":"@manual"},"generation":1,"followed":true}`)
	f.put(store.JobKey("torn"), "?")

	jobs, err := f.Jobs(f.ctx)
	require.NoError(t, err)
	var healths []status.Health
	for _, listed := range jobs {
		alone, err := f.Job(f.ctx, listed.Spec.Name)
		require.NoError(t, err)
		assert.Equal(t, listed, alone)
		healths = append(healths, listed.Health)
	}
	require.Equal(t, []status.Health{status.NoNode, status.NoNode, status.Invalid, status.NoNode, status.Invalid}, healths)
	assert.Equal(t, []string{"follower"}, jobs[3].Followers)
}

func TestACorruptJobCanBeExplainedButHasNoRequests(t *testing.T) {
	f := newFixture(t)
	f.put(store.JobKey("torn"), "?")
	answer, err := f.Why(f.ctx, "torn", explain.Question{})
	require.NoError(t, err)
	assert.Equal(t, "rota delete torn --namespace=test", answer.Findings[0].Command)
	_, err = f.Runs(f.ctx, history.Filter{Job: "torn"})
	assert.NoError(t, err)
	_, err = f.Progress(f.ctx, "torn", 1)
	assert.ErrorIs(t, err, errkind.ErrCorrupt)
	_, err = f.Why(f.ctx, "gone", explain.Question{})
	assert.ErrorIs(t, err, errkind.ErrNotFound)
}

func TestTasksComeInPagesInTheOrderOfTheirIDs(t *testing.T) {
	f := newFixture(t)
	f.putJob("mail", `"schedule":"@manual","queue":true`)
	queue, err := f.Store.Queue(f.ctx, "mail")
	require.NoError(t, err)
	for _, id := range []string{"e", "b", "d", "a", "c"} {
		f.put(queue.Task(id).Key(), "?")
	}
	page := func(after string, state TaskState) (text string) {
		tasks, next, err := f.Tasks(f.ctx, "mail", store.TaskRange{After: after}, state, 2)
		require.NoError(t, err)
		for _, task := range tasks {
			text += task.ID
		}
		return text + ">" + next
	}
	assert.Equal(t, []string{"ab>b", "cd>d", "e>"}, []string{page("", ""), page("b", TaskInvalid), page("d", "")})
	assert.Equal(t, ">", page("", TaskPending))
}
