package store

import (
	"cmp"
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// CountTasks returns how many tasks a queue holds, how many of those have failed,
// and how many its nodes say are running.
func (s *Store) CountTasks(ctx context.Context, queue string) (all, failed, running int, err error) {
	resp, err := s.txn(ctx, listing,
		clientv3.OpGet(s.prefix+jobDir(tasksDir, queue), clientv3.WithPrefix(), clientv3.WithCountOnly()),
		clientv3.OpGet(s.prefix+jobDir(failedDir, queue), clientv3.WithPrefix(), clientv3.WithCountOnly()),
		clientv3.OpGet(s.prefix+jobDir(workingDir, queue), clientv3.WithPrefix()))
	if err != nil {
		return 0, 0, 0, err
	}
	for _, kv := range resp.Responses[2].GetResponseRange().Kvs {
		running += decodeQueueReport(kv.Value).Running
	}
	all, failed = int(resp.Responses[0].GetResponseRange().Count), int(resp.Responses[1].GetResponseRange().Count)
	return all, failed, min(running, all-failed), nil
}

// TaskRange is the tasks whose ID starts with Prefix and sorts after After.
type TaskRange struct{ Prefix, After string }

func (s *Store) rangeOp(dir string, r TaskRange, limit int, options ...clientv3.OpOption) clientv3.Op {
	dir = s.prefix + dir
	from := r.Prefix
	if r.After != "" {
		from = max(from, r.After+"\x00")
	}
	return clientv3.OpGet(dir+from,
		append(options, clientv3.WithRange(clientv3.GetPrefixRangeEnd(dir+r.Prefix)), clientv3.WithLimit(int64(limit)))...)
}

// Tasks returns the first tasks of a range in ID order, about as many as asked
// for, and whether there are more.
func (s *Store) Tasks(ctx context.Context, q *Queue, r TaskRange, about int) (tasks []StoredTask, more bool, _ error) {
	ops := make([]clientv3.Op, q.Spec.Shards)
	for p := range ops {
		ops[p] = s.rangeOp(partitionDir(q.Spec.Name, p), r, 2*about/len(ops)+4)
	}
	resp, err := s.txn(ctx, listing, ops...)
	if err != nil {
		return nil, false, err
	}
	// Past the end of a partition's answer, the merge would have holes.
	var through string
	for p, op := range resp.Responses {
		answer, dir := op.GetResponseRange(), s.prefix+partitionDir(q.Spec.Name, p)
		for _, kv := range answer.Kvs {
			tasks = append(tasks, storedTask(TaskID{ID: string(kv.Key[len(dir):])}, entryOf(kv)))
		}
		if answer.More && (!more || tasks[len(tasks)-1].ID < through) {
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
	resp, err := s.txn(ctx, listing, s.rangeOp(dir, r, limit, clientv3.WithKeysOnly()))
	if err != nil {
		return nil, false, err
	}
	markers := resp.Responses[0].GetResponseRange()
	for _, kv := range markers.Kvs {
		ids = append(ids, string(kv.Key[len(s.prefix+dir):]))
	}
	return ids, markers.More, nil
}

// FailedTasks is Tasks for those marked as failed. One that was retried or
// removed meanwhile comes back as it now is.
func (s *Store) FailedTasks(ctx context.Context, q *Queue, r TaskRange, about int) ([]StoredTask, bool, error) {
	marked, more, err := s.FailedTaskIDs(ctx, q.Spec.Name, r, min(about, maxOps))
	if err != nil {
		return nil, false, err
	}
	ids, keys := make([]TaskID, len(marked)), make([]string, len(marked))
	for i, id := range marked {
		ids[i] = q.Task(id)
		keys[i] = ids[i].key()
	}
	entries, err := s.get(ctx, keys...)
	tasks := make([]StoredTask, len(ids))
	for i, id := range ids {
		tasks[i] = storedTask(id, entries[i])
	}
	return tasks, more, err
}
