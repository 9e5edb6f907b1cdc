package store

import (
	"unicode/utf8"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/task"
)

// Work is what asks for room in etcd.
type Work struct {
	// Bytes is the space that it takes, and Reserve what is kept free for its tasks to grow.
	Bytes, Reserve int64
	// Largest is the largest of its writes, if it has many.
	Largest int64
	// Level is how full etcd may be with it. Work of the level quota.Tasks counts as
	// quota.Small if it is small, together with all that its Queue holds.
	Level quota.Level
	Queue string
	// Quota is the configured one, or 0.
	Quota int64
	// Accepted means that it is the growth of work that is running. That never counts as small.
	// etcd's history does not keep it out, as the node's throttle waits for a compaction.
	Accepted bool
	// Replaces means that it takes its space only until etcd is compacted.
	Replaces bool
	// Optional work is refused rather than kept waiting.
	Optional bool
}

func (w Work) total() int64 { return w.Bytes + w.Reserve }

func (w Work) kind() quota.Kind {
	if w.Replaces {
		return quota.Rewrite
	}
	return quota.NewWork
}

// escaped returns how many bytes a character takes in JSON, at most.
func escaped(r rune) int {
	switch {
	case r == '"', r == '\\', r == '\n', r == '\r', r == '\t':
		return 2
	case r < ' ', r == '<', r == '>', r == '&', r == '\u2028', r == '\u2029':
		return len(`\u0000`)
	default:
		return utf8.RuneLen(r)
	}
}

// TextBytes returns how many bytes a user's text takes in a stored value.
func TextBytes(text string) (n int) {
	if !utf8.ValidString(text) {
		return len(`{"base64":}`) + (len(text)+2)/3*4
	}
	for _, r := range text {
		n += escaped(r)
	}
	return n
}

// ShortError cuts an error to what is reserved for every task.
func ShortError(text string) string {
	const note = " [cut, as etcd is nearly full]"
	if TextBytes(text) <= quota.ShortError {
		return text
	}
	n := len(note)
	for i, r := range text {
		if n += escaped(r); n > quota.ShortError {
			return text[:i] + note
		}
	}
	return text
}

// taskBytes returns about the length of a task as stored, and for a new task no less.
func taskBytes(t *task.Record) int {
	n := len(`{"state":"pending","at":"2006-01-02T15:04:05.999999999Z","param":"","reports":true,"doubt":true}`)
	if task.Recurs(t) {
		n += len(`,"since":"2006-01-02T15:04:05.999999999Z","schedule":"","timeZone":""`) + TextBytes(t.Schedule) + TextBytes(t.TimeZone)
	}
	return n + TextBytes(string(t.Param)) + TextBytes(string(t.Checkpoint)) + TextBytes(t.Error) + TextBytes(t.OpenError)
}

// AddTask adds a task to the work, in place of the one that is stored, if any.
func (w *Work) AddTask(s *Store, id TaskID, t, stored *task.Record) {
	sizeOf := func(t *task.Record) (bytes, reserve int64) {
		if t == nil {
			return 0, 0
		}
		// The key is not built, as there may be millions.
		key := s.meter.prefixLen + len(recurringDir) + len(id.Queue) + len(id.ID) + len("/127/")
		bytes = quota.Stored(key + taskBytes(t))
		if !task.HasFailure(t) {
			reserve = quota.TaskReserve
		}
		if task.Recurs(t) {
			bytes, reserve = bytes+quota.Stored(key+len("{}")), reserve+quota.RecurringReserve
		}
		return bytes, reserve
	}
	bytes, reserve := sizeOf(t)
	w.Largest = max(w.Largest, bytes)
	hadBytes, hadReserve := sizeOf(stored)
	w.Bytes, w.Reserve = w.Bytes+max(bytes-hadBytes, 0), w.Reserve+max(reserve-hadReserve, 0)
}

// Work returns the room that the sub-tasks need, each with its marker and its SubResult.
func (f *FanOut) Work(s *Store) Work {
	w := Work{Level: quota.Tasks, Queue: f.Queue.Spec.Name, Quota: f.Queue.Spec.Quota}
	for i, id := range f.IDs {
		w.AddTask(s, f.Queue.Task(f.Run.SubTaskID(id)), f.Tasks[i], nil)
		w.Bytes += s.meter.stored(f.Run.subTaskKey(submittedKind, w.Queue, id), len(`{"noted":"2006-01-02T15:04:05.999999999Z"}`))
	}
	return w
}
