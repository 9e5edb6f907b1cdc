package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func (d *operatorFixture) untilFailedTasks(queue string, n int) {
	d.Until("tasks fail", func() bool {
		counts, err := d.CountTasks(d.Ctx, queue)
		return err == nil && counts.Failed == n
	})
}

func TestTasks(t *testing.T) {
	d := newOperatorFixture(t)
	// The queue has the same name as an action.
	d.node(rota.Config{}, func(_ context.Context, run job.Run) error {
		if run.Recovered {
			return nil
		}
		return errors.New("card\r\ndeclined")
	}, job.Spec{Name: "list"})
	tasks := func(args ...string) []string { return append([]string{"tasks", "list"}, args...) }
	d.rota(tasks("put", "a-1", "--in", "1h", "--param", "bell\a\u0085")...)
	clock := time.Now().UTC().Add(-time.Hour).Format("15:04")
	assert.Contains(t, d.exits(0, tasks("put", "a-2", "--at", clock)...).err, "is in UTC")
	d.rota(tasks("put", "a-3", "--schedule", "0 0 9 1 1 ? 2190", "--zone", "Asia/Tokyo")...)
	d.rota(tasks("put", "b-1")...)
	d.rota(tasks("put", "b-2")...)
	d.untilFailedTasks("list", 2)

	counts := decoded[rota.TaskCounts](d, tasks("count")...)
	assert.Equal(t, []int{3, 2}, []int{counts.Pending + counts.Running, counts.Failed})
	assert.Contains(t, d.rota(tasks("count")...), "2 failed")
	assert.Equal(t, "bell\a\u0085", decoded[rota.TaskStatus](d, tasks("get", "a-1")...).Param)
	assert.WithinDuration(t, time.Now().Add(23*time.Hour), decoded[rota.TaskStatus](d, tasks("get", "a-2")...).At, 10*time.Minute)
	assert.Contains(t, d.rota(tasks("get", "a-3")...), "2190-01-01T09:00:00+09:00")
	assert.Regexp(t, `^TASK.*\nb-1 +failed .* card\\r\\ndeclined\nb-2 .*\n$`, d.rota(tasks("--state", "failed")...))
	assert.Contains(t, d.exits(0, tasks("list", "--prefix", "a-", "--limit", "2")...).err, "add --after=a-2")
	assert.Len(t, decoded[rota.TaskPage](d, tasks("--prefix", "a-", "--after=a-2")...).Tasks, 1)

	moved := d.exits(exitNotFound, tasks("reschedule", "gone", "a-1", "--at", "2190-01-01 09:00", "--zone", "Asia/Tokyo")...)
	assert.Equal(t, "Rescheduled for 2190-01-01T09:00:00+09:00: task \"a-1\".\n", moved.out)
	task := decoded[rota.TaskStatus](d, tasks("get", "a-1")...)
	assert.Equal(t, []string{"2190-01-01T00:00:00Z", "bell\a\u0085"}, []string{task.Due.UTC().Format(time.RFC3339), task.Param})
	d.rota(tasks("reschedule", "a-2", "--in", "48h")...)
	assert.WithinDuration(t, time.Now().Add(48*time.Hour), decoded[rota.TaskStatus](d, tasks("get", "a-2")...).At, 10*time.Minute)
	d.exits(exitFailed, tasks("reschedule", "b-1", "--in", "1h")...)

	d.exits(exitUnconfirmed, tasks("cancel", "a-1")...)
	d.exits(exitUnconfirmed, tasks("delete", "b-2")...)
	partly := d.exits(exitNotFound, tasks("cancel", "a-1", "gone", "a-2", "--yes")...)
	assert.Equal(t, "Cancelled task \"a-1\".\nCancelled task \"a-2\".\n", partly.out)
	assert.Contains(t, d.exits(exitFailed, tasks("retry", "a-3")...).err, "only a failed task")
	d.rota(tasks("retry", "b-1")...)
	d.rota(tasks("delete", "b-2", "-y")...)
	d.Until("the retry succeeds", func() bool {
		_, err := d.GetTask(t.Context(), "list", "b-1")
		return errors.Is(err, rota.ErrNotFound)
	})

	d.rota(tasks("put", "c-1", "--at", "2020-01-01")...)
	d.rota(tasks("put", "c-2")...)
	d.untilFailedTasks("list", 2)
	assert.Contains(t, d.exits(exitUnconfirmed, tasks("delete-failed")...).err, "holds 2 failed tasks")
	d.exits(exitUsage, tasks("delete-failed", "--prefix=", "-y")...)
	assert.Contains(t, d.rota(tasks("delete-failed", "--prefix", "a-", "-y")...), "Deleted 0 failed tasks")
	assert.Contains(t, d.rota(tasks("delete-failed", "--before", "2020-01-02", "-y")...), "Deleted 1 failed task on")
	assert.Contains(t, d.rota(tasks("delete-failed", "-y")...), "Deleted 1 failed task on")

	actions := map[string]int{}
	for _, entry := range decoded[[]rota.AuditEntry](d, "audit") {
		actions[entry.Action]++
	}
	assert.Equal(t, map[string]int{"put task": 7, "reschedule task": 2, "cancel task": 2, "retry task": 1, "delete task": 3}, actions)
	assert.Contains(t, d.exits(exitUnconfirmed, "delete", "list").err, "with its 1 task?")
}
