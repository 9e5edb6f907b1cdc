package store

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/registry"
)

// taskRerunsDir lies in a queue's history, which bounds its age and size.
const taskRerunsDir = "reruns/"

// rerunOps records a requested rerun that the write ends without a success. The task may
// be gone by the time that somebody asks how the request went.
func (w *TaskWrite) rerunOps() []registry.Op {
	end := task.UnsuccessfulRerun(w.Was.Task, w.Task)
	if end == nil {
		return nil
	}
	end.Task, end.Partition = w.ID.ID, w.ID.Partition
	key := fmt.Sprintf("%s%s%d/%s/%s", jobDir(historyDir, w.ID.Queue), taskRerunsDir, end.Request, end.Outcome, w.ID.ID)
	return []registry.Op{put(key, end)}
}

// UnsuccessfulReruns returns those that a request asked of a queue's tasks.
func (s *Store) UnsuccessfulReruns(ctx context.Context, queue string, request int64) (ends []task.RerunEnd, _ error) {
	err := s.scan(ctx, jobDir(historyDir, queue)+taskRerunsDir, func(key string, e Entry) {
		if end, err := decode[task.RerunEnd](key, e); err == nil && end.Includes(request) {
			ends = append(ends, end)
		}
	})
	return ends, err
}
