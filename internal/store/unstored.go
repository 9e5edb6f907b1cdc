package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/registry"
)

func refusalKey(job string) string { return unstoredDir + names.Escape(job) }

// Refusal tells operators that a write for a job cannot be made. It counts while the job's
// record is unchanged and the node that tried is registered.
type Refusal struct {
	Text string `json:"text"`
	// Job is the revision of the job's record, or 0 if that could not be created.
	Job int64 `json:"job"`
}

func refusalOf(job, stored Entry) string {
	if r, err := decode[Refusal]("", stored); err == nil && r.Job == job.Revision {
		return r.Text
	}
	return ""
}

// Refusal returns why a write for a job cannot be made, or "". The job need not exist.
func (s *Store) Refusal(ctx context.Context, name string, job Entry) (string, error) {
	entry, err := s.conn.Get(ctx, refusalKey(name))
	return refusalOf(job, entry), err
}

// refusals are those that a session has stored.
type refusals struct {
	mu sync.Mutex
	// stored holds each one's Job, by the job's name.
	stored map[string]int64
	// storing holds a channel for each that is on its way, which is closed when it has arrived.
	storing map[chan struct{}]bool
}

// contents says what each directory's values are, for a Refusal.
var contents = map[string]string{
	jobsDir: "the job's record", planDir: "the job's plan", shardsDir: "a shard's record", historyDir: "an entry of the job's history",
	requestsDir: "a request", flowDir: "a follow-up's state", tasksDir: "a task", windowsDir: "a record of open windows",
}

// reportTooLarge stores a Refusal for the job that a dropped change was for.
func (s *Session) reportTooLarge(c *registry.Change, bytes, ops int) {
	for _, o := range c.Then {
		dir, rest, _ := strings.Cut(o.Key, "/")
		if what, ok := contents[dir+"/"]; ok && !o.Deletes() {
			job, _, _ := strings.Cut(rest, "/")
			s.storeRefusal(names.Unescape(job), fmt.Sprintf("%s cannot be stored: %v (%d KiB; operations: %d)", what, ErrTooLarge, bytes>>10, ops))
			return
		}
	}
}

// storeRefusal does not wait for the write.
func (s *Session) storeRefusal(job, text string) {
	r, arrived := &s.refusals, make(chan struct{})
	r.mu.Lock()
	set(&r.storing, arrived, true)
	r.mu.Unlock()
	finish := func(registry.Result) {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.storing, arrived)
		close(arrived)
	}
	s.Read(JobKey(job), func(entry Entry) {
		r.mu.Lock()
		was, ok := r.stored[job]
		set(&r.stored, job, entry.Revision)
		r.mu.Unlock()
		if ok && was == entry.Revision {
			finish(registry.Result{})
		} else {
			s.Submit(registry.NewWrite(edit(putLeased(refusalKey(job), Refusal{text, entry.Revision})).change, finish))
		}
	})
}

// Refuse stores why the leader does not make a write for a job.
func (t *Term) Refuse(job string, why error) { t.session.storeRefusal(job, why.Error()) }

// Refused returns the jobs for which this node has stored a Refusal. It waits for those
// on their way, which could otherwise land after they were withdrawn and then stay.
func (t *Term) Refused(ctx context.Context) []string {
	r := &t.session.refusals
	r.mu.Lock()
	storing := slices.Collect(maps.Keys(r.storing))
	r.mu.Unlock()
	for _, arrived := range storing {
		_ = t.session.Wait(ctx, arrived) // It fails only when the term ends.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.stored))
}

// RemoveRefusal removes a job's Refusal, and returns once that is done or the term has ended.
func (t *Term) RemoveRefusal(ctx context.Context, job string) {
	r := &t.session.refusals
	r.mu.Lock()
	delete(r.stored, job)
	r.mu.Unlock()
	_, _ = t.Apply(ctx, []Edit{edit(registry.Delete(refusalKey(job)))})
}
