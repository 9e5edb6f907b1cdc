package store

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/registry"
)

// QueueReport is what one node says of its work on one queue.
type QueueReport struct {
	Running int `json:"running,omitempty"`
	// Stuck counts the running tasks whose handlers ignore cancellation.
	Stuck int `json:"stuck,omitempty"`
	// Oldest is the task that has waited longest for a worker, if any waits.
	Oldest TaskDue `json:"oldest,omitzero"`
	// HeldBack is the run of a recurring task that has waited longest for the run before it.
	HeldBack TaskDue `json:"heldBack,omitzero"`
}

// TaskDue says when a task is due.
type TaskDue struct {
	ID        string    `json:"id"`
	Partition int       `json:"partition"`
	Due       time.Time `json:"due"`
}

// decodeQueueReport also reads the bare count that a node of format 1 stores.
func decodeQueueReport(value []byte) (report QueueReport) {
	if json.Unmarshal(value, &report.Running) != nil {
		_ = json.Unmarshal(value, &report) // A corrupt one says nothing, and is soon replaced.
	}
	return report
}

// ReportQueues stores this node's reports, by queue. A zero report removes the key.
func (s *Session) ReportQueues(reports map[string]QueueReport) error {
	queues := slices.Collect(maps.Keys(reports))
	_, err := s.ApplyEach(s.Context(), 0, len(queues), func(i int) registry.Change {
		key, report := jobDir(workingDir, queues[i])+s.ID(), reports[queues[i]]
		if report == (QueueReport{}) {
			return edit(registry.Delete(key)).change
		}
		return edit(putLeased(key, report)).change
	})
	return err
}

// QueueState is what can be learnt of a queue without reading all of a large one.
type QueueState struct {
	Failed int
	// Retrying counts the tasks that have failed an attempt and get another. FirstRetrying is the ID of one.
	Retrying      int
	FirstRetrying string
	// Stopped holds the IDs of recurring tasks whose schedule waits for an operator.
	Stopped []string
	// Reports are by node, and up to a second old.
	Reports map[string]QueueReport
	// Sample holds the first tasks, except those that have failed. Whole means that there are no others.
	Sample []SampledTask
	Whole  bool
	// HeldBack holds runs of recurring tasks that wait for the run before them. Due is zero
	// for one that has been cancelled.
	HeldBack []TaskDue
}

// SampledTask is a task that is pending, or running if it has an Owner.
type SampledTask struct {
	TaskDue
	Owner   string
	Corrupt bool
}

const (
	// sampleSize is the most tasks that are read of a queue's first partition, and of all its others.
	sampleSize = 100
	// queuesPerRead bounds the size of an answer, and keeps a read within registry.MaxOps.
	queuesPerRead = 32
)

// QueueStates reads the state of each of these queues.
func (s *Store) QueueStates(ctx context.Context, queues []string) (map[string]*QueueState, error) {
	states := make(map[string]*QueueState, len(queues))
	if len(queues) == 0 {
		return states, nil
	}
	for chunk := range slices.Chunk(queues, queuesPerRead) {
		if err := s.sampleQueues(ctx, chunk, states); err != nil {
			return nil, err
		}
	}
	dir := workingDir
	if len(queues) == 1 {
		dir = jobDir(workingDir, queues[0])
	}
	err := s.scan(ctx, dir, func(key string, e Entry) {
		name, node, _ := strings.Cut(key[len(workingDir):], "/")
		if state := states[names.Unescape(name)]; state != nil {
			set(&state.Reports, node, decodeQueueReport(e.Value))
		}
	})
	if err != nil {
		return nil, err
	}
	for name, state := range states {
		if err := s.confirmHeldBack(ctx, name, state); err != nil {
			return nil, err
		}
	}
	return states, nil
}

// confirmHeldBack fills in HeldBack. A node does not see edits to a task that it is running,
// so each task that is reported is read.
func (s *Store) confirmHeldBack(ctx context.Context, queue string, state *QueueState) error {
	for node, report := range state.Reports {
		held := report.HeldBack
		if held.Due.IsZero() {
			continue
		}
		stored, err := s.Task(ctx, TaskID{queue, held.Partition, held.ID})
		if err != nil {
			return err
		}
		if stored.Task != nil && stored.Task.Owner == node {
			held.Due = stored.Task.HeldBack(held.Due.Add(-1))
			state.HeldBack = append(state.HeldBack, held)
		}
	}
	return nil
}

// sampleQueues reads past a queue's first partition only if that is small. Whatever
// the limit, etcd walks its index over all of a range, and holds up writes meanwhile.
func (s *Store) sampleQueues(ctx context.Context, queues []string, states map[string]*QueueState) error {
	var queries []registry.Query
	for _, name := range queues {
		queries = append(queries,
			countOf(jobDir(failedDir, name)),
			registry.Query{Range: registry.Dir(jobDir(retryingDir, name)), Limit: 1},
			registry.Query{Range: registry.Dir(jobDir(stoppedDir, name))},
			registry.Query{Range: registry.Dir(partitionDir(name, 0)), Limit: sampleSize})
	}
	pages, err := s.conn.Query(ctx, queries...)
	if err != nil {
		return err
	}
	var small []string
	queries = nil
	for i, name := range queues {
		failed, retrying, stopped, first := pages[4*i], pages[4*i+1], pages[4*i+2], pages[4*i+3]
		state := &QueueState{Failed: failed.Count, Retrying: retrying.Count}
		for id := range retrying.All(jobDir(retryingDir, name)) {
			state.FirstRetrying = id
		}
		for id := range stopped.All(jobDir(stoppedDir, name)) {
			state.Stopped = append(state.Stopped, id)
		}
		states[name] = state
		if state.addSample(name, first) {
			others := registry.Dir(jobDir(tasksDir, name))
			others.From += "1"
			small, queries = append(small, name), append(queries, registry.Query{Range: others, Limit: sampleSize})
		}
	}
	if len(small) == 0 {
		return nil
	}
	pages, err = s.conn.Query(ctx, queries...)
	for i, name := range small {
		states[name].Whole = states[name].addSample(name, pages[i])
	}
	return err
}

// addSample adds a page of a queue's tasks, and reports whether they were all of their range.
func (q *QueueState) addSample(queue string, page registry.Page) (all bool) {
	for key, e := range page.All(jobDir(tasksDir, queue)) {
		due := DueOf(e.Value)
		if due == Never {
			continue
		}
		partition, id, _ := strings.Cut(key, "/")
		t := SampledTask{TaskDue: TaskDue{ID: id, Due: time.UnixMilli(due).UTC()}}
		t.Partition, _ = strconv.Atoi(partition)
		if due == 0 { // The start of the value does not say.
			stored, err := decode[task.Record](id, e)
			t.Due, t.Owner, t.Corrupt = stored.Due(), stored.Owner, err != nil
		}
		q.Sample = append(q.Sample, t)
	}
	return !page.More
}

// Running counts the running tasks, by node.
func (q *QueueState) Running() (byNode map[string]int) {
	for _, task := range q.Sample {
		if task.Owner != "" {
			set(&byNode, task.Owner, byNode[task.Owner]+1)
		}
	}
	if !q.Whole {
		for node, report := range q.Reports {
			set(&byNode, node, max(byNode[node], report.Running))
		}
	}
	return byNode
}

// Waiting returns tasks that wait for a worker or for their time. They include the one
// that is due first, if that is in the sample or in a partition that has an owner.
func (q *QueueState) Waiting(nodes map[string]NodeInfo) (tasks []TaskDue) {
	for _, task := range q.Sample {
		if _, running := nodes[task.Owner]; !running && !task.Corrupt {
			tasks = append(tasks, task.TaskDue)
		}
	}
	for _, report := range q.Reports {
		if !q.Whole && !report.Oldest.Due.IsZero() {
			tasks = append(tasks, report.Oldest)
		}
	}
	return tasks
}
