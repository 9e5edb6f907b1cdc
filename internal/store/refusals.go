package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rota/rota/internal/names"
)

// ErrTooLarge means that etcd can never take a write, because of its size.
var ErrTooLarge = errors.New("the write is too large for etcd")

// unstoredDir holds each job's Refusal. It sorts outside the range that nodes watch.
const unstoredDir = "unstored/"

func refusalKey(job string) string { return unstoredDir + names.Escape(job) }

// tooLarge takes the place of a guard's index in the answer to a write that etcd can never take.
const tooLarge = -1

// isTooLarge reports whether a request passed a limit of etcd's, or of gRPC's at either end.
func isTooLarge(err error) bool {
	return errors.Is(err, rpctypes.ErrRequestTooLarge) || errors.Is(err, rpctypes.ErrTooManyOps) ||
		status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), "message larger than max")
}

// size is what etcd limits in a transaction.
type size struct{ bytes, ops int }

// limits is what a session has learnt from refusals. Its lanes never again send as much as was refused.
type limits struct {
	mu sync.Mutex
	// refused holds the least that etcd has refused, or 0.
	refused size
	// batch is how large a batch of several writes may be, or 0 for the default.
	batch size
}

// learn notes that etcd has refused a batch. Later ones are at most half as large.
func (l *limits) learn(sent size, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	refused, batch, n := &l.refused.bytes, &l.batch.bytes, sent.bytes
	if errors.Is(err, rpctypes.ErrTooManyOps) {
		refused, batch, n = &l.refused.ops, &l.batch.ops, sent.ops
	}
	*refused = min(cmp.Or(*refused, n), n)
	*batch = max(*refused/2, 1)
}

func (l *limits) forBatch() size {
	l.mu.Lock()
	defer l.mu.Unlock()
	return size{min(cmp.Or(l.batch.bytes, maxBytes), maxBytes), cmp.Or(l.batch.ops, maxOps-reserved)}
}

func (l *limits) exceededBy(s size) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refused.bytes > 0 && s.bytes >= l.refused.bytes || l.refused.ops > 0 && s.ops >= l.refused.ops
}

// Refusal tells that a write for a job cannot be made. It counts while the job's record is
// unchanged and the node that tried is registered.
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
	entries, err := s.get(ctx, refusalKey(name))
	return refusalOf(job, entries[0]), err
}

// refusals are those that a session has stored, by job.
type refusals struct {
	mu     sync.Mutex
	stored map[string]Refusal
	// storing holds a channel for each that is on its way, which is closed when it has arrived.
	storing map[chan struct{}]bool
}

// subjects says what each directory's values are, for a Refusal.
var subjects = map[string]string{
	jobsDir: "the job's record", planDir: "the job's plan", shardsDir: "a shard's record", historyDir: "an entry of the job's history",
	pendingDir: "a request", flowDir: "a follow-up's state", tasksDir: "a task", windowsDir: "a record of open windows",
}

// noteTooLarge shows operators that a node's write was dropped. A guest has a caller to tell.
func (s *Session) noteTooLarge(c *change, of size) {
	if s.config.guest {
		return
	}
	for _, o := range c.ops {
		dir, rest, _ := strings.Cut(o.key, "/")
		if subject, ok := subjects[dir+"/"]; ok && o.kind != remove && o.kind != removeDir {
			job, _, _ := strings.Cut(rest, "/")
			s.noteRefusal(names.Unescape(job), fmt.Sprintf("%s cannot be stored: %v (%d KiB; operations: %d)", subject, ErrTooLarge, of.bytes>>10, of.ops))
			return
		}
	}
}

// noteRefusal stores a job's Refusal, without waiting for that.
func (s *Session) noteRefusal(job, text string) {
	r, arrived := &s.refusals, make(chan struct{})
	r.mu.Lock()
	set(&r.storing, arrived, true)
	r.mu.Unlock()
	finish := func(int, int64, int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.storing, arrived)
		close(arrived)
	}
	s.reads.push(0, pendingRead{jobKey(job), func(entry Entry, _ *overlay) {
		refusal := Refusal{Text: text, Job: entry.Revision}
		r.mu.Lock()
		was, ok := r.stored[job]
		set(&r.stored, job, refusal)
		r.mu.Unlock()
		if ok && was.Job == entry.Revision {
			finish(0, 0, 0)
			return
		}
		s.writes.push(0, &write{change: change{ops: []op{{putLeased, refusalKey(job), encode(refusal)}}}, done: finish})
	}})
}

// Refuse stores why the leader leaves a write for a job unmade.
func (t *Term) Refuse(job string, why error) { t.session.noteRefusal(job, why.Error()) }

// Refused returns the jobs for which this node has stored a Refusal. It waits for those
// on their way, which could otherwise land after their withdrawal and stay for good.
func (t *Term) Refused(ctx context.Context) []string {
	r := &t.session.refusals
	r.mu.Lock()
	storing := slices.Collect(maps.Keys(r.storing))
	r.mu.Unlock()
	for _, arrived := range storing {
		_ = t.session.wait(ctx, arrived) // It fails only when the term ends.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.stored))
}

// Withdraw removes a job's Refusal, and returns once that is done or the term has ended.
func (t *Term) Withdraw(ctx context.Context, job string) {
	r := &t.session.refusals
	r.mu.Lock()
	delete(r.stored, job)
	r.mu.Unlock()
	_, _ = t.Apply(ctx, []Edit{{change{ops: []op{{kind: remove, key: refusalKey(job)}}}}})
}
