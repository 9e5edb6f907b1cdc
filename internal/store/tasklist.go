package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/rota/rota/registry"
)

// CountTasks returns how many tasks a queue holds, how many of those have failed,
// and how many its nodes say are running.
func (s *Store) CountTasks(ctx context.Context, queue string) (all, failed, running int, _ error) {
	pages, err := s.conn.Query(ctx, countOf(jobDir(tasksDir, queue)), countOf(jobDir(failedDir, queue)),
		registry.Query{Range: registry.Dir(jobDir(workingDir, queue))})
	for _, e := range pages[2].All("") {
		running += decodeQueueReport(e.Value).Running
	}
	all, failed = pages[0].Count, pages[1].Count
	return all, failed, min(running, all-failed), err
}

// TaskRange is the tasks whose ID starts with Prefix and sorts after After.
type TaskRange struct{ Prefix, After string }

// in returns the keys of the range in a directory of task IDs.
func (r TaskRange) in(dir string) registry.Range {
	keys := registry.Dir(dir + r.Prefix)
	if r.After != "" {
		keys.From = max(keys.From, dir+r.After+"\x00")
	}
	return keys
}

// Tasks returns the first tasks of a range in ID order, about as many as asked
// for, and whether there are more.
func (s *Store) Tasks(ctx context.Context, q *Queue, r TaskRange, about int) (tasks []StoredTask, more bool, _ error) {
	queries := make([]registry.Query, q.Spec.Shards)
	for p := range queries {
		queries[p] = registry.Query{Range: r.in(partitionDir(q.Spec.Name, p)), Limit: 2*about/len(queries) + 4}
	}
	pages, err := s.conn.Query(ctx, queries...)
	if err != nil {
		return nil, false, err
	}
	// Past the end of a partition's page, the merged list would miss tasks.
	var through string
	for p, page := range pages {
		for id, e := range page.All(partitionDir(q.Spec.Name, p)) {
			tasks = append(tasks, DecodeTask(id, e))
		}
		if page.More && (!more || tasks[len(tasks)-1].ID < through) {
			through, more = tasks[len(tasks)-1].ID, true
		}
	}
	tasks = slices.DeleteFunc(tasks, func(t StoredTask) bool { return more && t.ID > through })
	slices.SortFunc(tasks, func(a, b StoredTask) int { return cmp.Compare(a.ID, b.ID) })
	return tasks, more, nil
}

// FailedTaskIDs returns the first IDs of a range that are marked as failed, and whether there are more.
func (s *Store) FailedTaskIDs(ctx context.Context, queue string, r TaskRange, limit int) (ids []string, more bool, _ error) {
	dir := jobDir(failedDir, queue)
	pages, err := s.conn.Query(ctx, registry.Query{Range: r.in(dir), Limit: limit, KeysOnly: true})
	for id := range pages[0].All(dir) {
		ids = append(ids, id)
	}
	return ids, pages[0].More, err
}

// FailedTasks is Tasks for those marked as failed. One that was retried or
// removed meanwhile comes back as it now is.
func (s *Store) FailedTasks(ctx context.Context, q *Queue, r TaskRange, about int) ([]StoredTask, bool, error) {
	marked, more, err := s.FailedTaskIDs(ctx, q.Spec.Name, r, min(about, registry.MaxOps))
	if err != nil {
		return nil, false, err
	}
	keys := make([]string, len(marked))
	for i, id := range marked {
		keys[i] = q.Task(id).Key()
	}
	entries, err := s.conn.GetAll(ctx, keys...)
	tasks := make([]StoredTask, len(marked))
	for i, id := range marked {
		tasks[i] = DecodeTask(id, entries[i])
	}
	return tasks, more, err
}
