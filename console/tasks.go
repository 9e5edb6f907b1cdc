package console

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

type queueSummary struct {
	jobSummary
	Tasks rota.TaskCounts `json:"tasks"`
}

type queuesReply struct {
	Total  int            `json:"total"`
	Queues []queueSummary `json:"queues"`
}

func (s *server) queues(c *call) (queuesReply, error) {
	matches, paging := c.search(), c.pageRange()
	if c.err != nil {
		return queuesReply{}, c.err
	}
	v, err := s.clusterView(c)
	if err != nil {
		return queuesReply{}, err
	}
	var found []*jobSummary
	for i := range v.jobs {
		if j := &v.jobs[i]; j.Queue && matches(j.text) {
			found = append(found, &j.summary)
		}
	}
	queues, err := s.count(c, summaries(paging, found))
	return queuesReply{len(found), queues}, err
}

func (s *server) queue(c *call) (queueSummary, error) {
	status, err := s.jobStatus(c)
	if err == nil && !status.Queue {
		err = fmt.Errorf("queue %q: %w; that is a job", c.text("name"), rota.ErrNotFound)
	}
	if err != nil {
		return queueSummary{}, err
	}
	queues, err := s.count(c, []jobSummary{summarise(&status)})
	return queues[0], err
}

// count caches the whole page under one key. With a key for each queue, each would be refreshed
// less often.
func (s *server) count(c *call, page []jobSummary) ([]queueSummary, error) {
	names := make([]string, len(page))
	for i := range page {
		names[i] = page[i].Name
	}
	counts, err := s.counts.get(s, c, strings.Join(names, "\n"), func(ctx context.Context) (_ map[string]rota.TaskCounts, err error) {
		counts := map[string]rota.TaskCounts{}
		for _, name := range names {
			// A queue that is being deleted counts as empty.
			if counts[name], err = s.client.CountTasks(ctx, name); err != nil && !errors.Is(err, rota.ErrNotFound) {
				return nil, err
			}
		}
		return counts, nil
	})
	queues := make([]queueSummary, len(page))
	for i := range page {
		queues[i] = queueSummary{page[i], counts[page[i].Name]}
	}
	return queues, err
}

type tasksKey struct {
	queue  string
	filter rota.TaskFilter
}

func (s *server) tasks(c *call) (rota.TaskPage, error) {
	key := tasksKey{c.text("queue"), rota.TaskFilter{
		Prefix: c.text("prefix"), State: rota.TaskState(c.text("state")), After: c.text("after"), Limit: c.pageRange().limit,
	}}
	if c.err != nil {
		return rota.TaskPage{}, c.err
	}
	page, err := s.taskPages.get(s, c, key, func(ctx context.Context) (rota.TaskPage, error) {
		return s.client.ListTasks(ctx, key.queue, key.filter)
	})
	page.Tasks = pageOf(pageRange{0, key.filter.Limit}, page.Tasks)
	return page, err
}

// task is not cached: no page polls it, and a service needs the current value.
func (s *server) task(c *call) (rota.TaskStatus, error) {
	return s.client.GetTask(c.ctx, c.text("queue"), c.text("id"))
}

// taskContext keeps a service's routine task calls out of the audit trail.
func (c *call) taskContext() context.Context {
	if c.caller.Role == Service {
		return c.anonymous
	}
	return c.ctx
}

func onTask(act func(ctx context.Context, queue, id string) error) func(*call) ([]byte, error) {
	return action(func(c *call, _ none) error { return act(c.taskContext(), c.text("queue"), c.text("id")) })
}

const maxBatch = 10_000

type tasksBody struct {
	Tasks []job.Task `json:"tasks"`
}

func (s *server) putTasks(c *call, body tasksBody) error {
	if n := len(body.Tasks); n == 0 || n > maxBatch {
		return fmt.Errorf("tasks: has %d entries; it must have from 1 to %d", n, maxBatch)
	}
	return s.client.PutTasks(c.taskContext(), c.text("queue"), body.Tasks)
}

type deletedReply struct {
	Deleted int `json:"deleted"`
}

func (s *server) deleteFailed(c *call) (deletedReply, error) {
	filter, err := decode[rota.FailedTaskFilter](c)
	if err != nil {
		return deletedReply{}, err
	}
	deleted, err := s.client.DeleteFailedTasks(c.ctx, c.text("queue"), filter)
	if err != nil && deleted > 0 {
		err = fmt.Errorf("after %d tasks were deleted: %w", deleted, err)
	}
	return deletedReply{deleted}, err
}

type rescheduleBody struct {
	At time.Time `json:"at"`
}

func (s *server) reschedule(c *call, body rescheduleBody) error {
	if body.At.IsZero() {
		return errors.New("at: is required in the body")
	}
	return s.client.RescheduleTask(c.taskContext(), c.text("queue"), c.text("id"), body.At)
}
