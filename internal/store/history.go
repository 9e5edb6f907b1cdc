package store

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// The bounds of history.
const (
	// NotesKept is how many failures a shard's history holds, and as many skips and
	// requested runs.
	NotesKept = 20
	// SuccessAge and FailureAge are how long notes are kept.
	SuccessAge = 30 * 24 * time.Hour
	FailureAge = 90 * 24 * time.Hour
)

// historyKey is a slot in one of the shard's rings, so that a stream of skips or
// successes cannot push a failure out.
func historyKey(id ShardID, note *scheduler.HistoryEntry) string {
	dir := strconv.Itoa(id.Index)
	if note.ForAll() {
		dir = forAll
	}
	ring, size := ringOf(note)
	// A new generation counts from 0 again, and must not overwrite earlier ones' notes.
	// TrimHistory bounds the total.
	slot := int64(note.Seq%size) + int64(max(size, NotesKept))*max(note.Generation-1, 0)
	return jobDir(historyDir, id.Job) + dir + ring + strconv.FormatInt(slot, 10)
}

func ringOf(note *scheduler.HistoryEntry) (name string, size int) {
	switch {
	case note.ForAll():
		return "/dropped-", NotesKept
	case note.FixesFailure:
		// While a failure is kept, those before it and those after it can all be mended.
		return "/mended-", 2 * NotesKept
	case note.Recent != "":
		// A job with many shards keeps less of each.
		return "/tally-", min(max(256/max(note.Shards, 1), 2), 8)
	case note.Outcome == job.Succeeded:
		return "/requested-", NotesKept
	case note.Outcome == job.Missed:
		return "/skipped-", NotesKept
	default:
		return "/failed-", NotesKept
	}
}

const forAll = "all"

// PutNote adds a note that no shard's owner has written.
func PutNote(name string, note scheduler.HistoryEntry) Edit {
	return edit(put(historyKey(ShardID{Job: name}, &note), note))
}

// History calls each with the notes of a job, or of all jobs if the name is empty, in
// no order. With a shard, it reads only what that one wrote and what is for all. It
// leaves corrupt notes out.
func (s *Store) History(ctx context.Context, job string, shard *int, each func(job string, note scheduler.HistoryEntry)) error {
	read := func(key string, e Entry) {
		name, rest, _ := strings.Cut(key[len(historyDir):], "/")
		if strings.HasPrefix(rest, "layout/") || strings.HasPrefix(rest, taskRerunsDir) {
			return
		}
		if note, err := decode[scheduler.HistoryEntry](key, e); err == nil && validShard(max(note.Shards-1, 0)) {
			each(names.Unescape(name), note)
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
