package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

// RingSize is how many failures a shard's history holds, and as many skips and requested runs.
const RingSize = 20

// historyKey is a slot in one of the shard's rings, so that a stream of skips or
// successes cannot push a failure out.
func historyKey(id ShardID, entry *scheduler.HistoryEntry) string {
	dir := strconv.Itoa(id.Index)
	if entry.ForAll() {
		dir = forAll
	}
	ring, size := ringOf(entry)
	// A new generation counts from 0 again, and must not overwrite earlier ones' entries.
	// TrimHistory bounds the total.
	slot := int64(entry.Seq%size) + int64(max(size, RingSize))*max(entry.Generation-1, 0)
	return jobDir(historyDir, id.Job) + dir + ring + strconv.FormatInt(slot, 10)
}

func ringOf(entry *scheduler.HistoryEntry) (name string, size int) {
	switch {
	case entry.ForAll():
		return "/dropped-", RingSize
	case entry.FixesFailure:
		// While a failure is kept, those before it and those after it can all be fixed.
		return "/mended-", 2 * RingSize
	case entry.Recent != "":
		// A job with many shards keeps less of each.
		return "/tally-", min(max(256/max(entry.Shards, 1), 2), 8)
	case entry.Outcome == job.Succeeded:
		return "/requested-", RingSize
	case entry.Outcome == job.Missed:
		return "/skipped-", RingSize
	default:
		return "/failed-", RingSize
	}
}

const forAll = "all"

// PutHistoryEntry adds an entry that no shard's owner has written.
func PutHistoryEntry(name string, entry scheduler.HistoryEntry) Edit {
	return edit(put(historyKey(ShardID{Job: name}, &entry), entry))
}

// History calls each with the entries of a job, or of all jobs if the name is empty, in
// no order. With a shard, it reads only what that one wrote and what is for all. It
// leaves corrupt entries out.
func (s *Store) History(ctx context.Context, job string, shard *int, each func(job string, entry scheduler.HistoryEntry)) error {
	read := func(key string, e Entry) {
		name, rest, _ := strings.Cut(key[len(historyDir):], "/")
		if strings.HasPrefix(rest, "layout/") || strings.HasPrefix(rest, taskRerunsDir) {
			return
		}
		if entry, err := decode[scheduler.HistoryEntry](key, e); err == nil && validShard(max(entry.Shards-1, 0)) {
			each(names.Unescape(name), entry)
		}
	}
	switch dir := jobDir(historyDir, job); {
	case job == "":
		return s.scan(ctx, historyDir, read)
	case shard == nil:
		return s.scan(ctx, dir, read)
	default:
		return errors.Join(s.scan(ctx, dir+strconv.Itoa(*shard)+"/", read), s.scan(ctx, dir+forAll+"/", read))
	}
}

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
