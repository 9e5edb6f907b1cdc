package leader

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
)

// etcdBackend makes the reconciler's reads and writes.
type etcdBackend struct {
	*leader
	*store.Term
	keeper *store.SpaceKeeper
}

// jobRemoved has the freed space counted. It returns the revision that the feed of pages
// must reach to know of every declaration withdrawn so far.
func (b etcdBackend) jobRemoved(ctx context.Context) (int64, error) {
	b.keeper.JobRemoved()
	return b.Store.LastDeclared(ctx)
}

// room returns the bytes that new jobs may take. It is unlimited if etcd does not answer
// soon, because planning must not wait.
func (b etcdBackend) room(ctx context.Context) int64 {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	usage, err := b.Store.Usage(ctx, b.Quota)
	if err != nil {
		return math.MaxInt64
	}
	return usage.Limit(quota.Small) - usage.Committed()
}

func (b etcdBackend) read(ctx context.Context, in *reconcile.Inspection) error {
	return inspect(ctx, b.Store, in)
}

func inspect(ctx context.Context, s *store.Store, in *reconcile.Inspection) (err error) {
	for _, read := range in.Reads() {
		switch name := in.Job.Name; read {
		case reconcile.ReadRequests:
			in.Requests, err = s.Requests(ctx, name)
		case reconcile.ReadShards:
			in.Shards, err = s.Shards(ctx, name)
		case reconcile.ReadFollowUpEnd:
			var state store.StoredState
			state, err = s.State(ctx, name)
			in.FollowUpEnd = state.End()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// apply makes the edits, and returns the latest revision written, or 0. It fails only when
// the term ends. If the preparation for an edit fails, it adds that to problems by job.
func (l *leader) apply(ctx context.Context, edits []reconcile.Edit, problems map[string]error) (int64, error) {
	writes := make([]store.Edit, 0, len(edits))
	for _, edit := range edits {
		ready, err := true, error(nil)
		switch e := edit.(type) {
		case reconcile.FinishResize:
			ready, err = l.keepHistory(ctx, e)
		case reconcile.RemoveJob:
			err = abandonFollowUps(ctx, l.Store, e.Was)
		}
		if err != nil {
			problems[edit.JobName()] = err
		} else if ready {
			writes = append(writes, encode(edit))
		}
	}
	revisions, err := l.term.Apply(ctx, writes)
	return slices.Max(append(revisions, 0)), err
}

// encode returns an edit's write, with the condition that its type states.
func encode(edit reconcile.Edit) store.Edit {
	switch name := edit.JobName(); e := edit.(type) {
	case reconcile.CreateJob:
		return store.CreateJob(name, e.Spec, e.Timeline)
	case reconcile.PutJob:
		return store.PutJob(name, entryOf(e.Was), e.Record)
	case reconcile.FinishResize:
		return encode(e.PutJob)
	case reconcile.RemoveJob:
		return store.RemoveJob(name, entryOf(e.Was))
	case reconcile.PutPlan:
		return store.PutPlan(name, e.Nodes)
	case reconcile.RemovePlan:
		return store.RemovePlan(name)
	case reconcile.RemoveRequest:
		return store.RemoveRequest(name, e.Request)
	case reconcile.ReplaceRequest:
		return store.ReplaceRequest(name, e.Request)
	default:
		panic(fmt.Sprintf("leader: unknown edit %T", e))
	}
}

// keepHistory copies into history what only the old generation's records hold. That may
// take many transactions, so it comes before the write that removes them. If a leader dies
// in between, the next one does it again. The layout has a write of its own, because it and
// the job's record may not fit one request.
func (l *leader) keepHistory(ctx context.Context, e reconcile.FinishResize) (done bool, _ error) {
	name, entry := e.Was.Name, entryOf(e.Was)
	edits, err := l.Store.SaveRecords(ctx, name, entry, e.Shards)
	if err != nil {
		return false, err
	}
	layout := jobstate.FormerLayout{Layout: e.Was.Layout(), Since: e.Was.Since, Until: e.Record.Since, Ended: l.Now()}
	edits = append(edits, store.KeepLayout(name, layout).And(store.IfJob(name, entry)))
	if revisions, err := l.term.Apply(ctx, edits); err != nil || slices.Contains(revisions, 0) {
		return false, err
	}
	edits, err = l.Store.TrimHistory(ctx, name)
	if err == nil {
		_, err = l.term.Apply(ctx, edits)
	}
	return err == nil, err
}

// Remove returns the edit that ends a job's deletion, if its shards are ready for that. It
// lets a client finish a deletion while there is no leader. alive must be no older than the entry.
func Remove(ctx context.Context, s *store.Store, name string, entry store.Entry, alive func(node string) bool,
) (_ store.Edit, ready bool, _ error) {
	in := &reconcile.Inspection{Job: reconcile.DecodeJob(name, entry.Value, entry.Revision), Alive: alive}
	if !in.Job.Deleting {
		return store.Edit{}, false, fmt.Errorf("job %q is not marked for deletion", name)
	}
	if err := inspect(ctx, s, in); err != nil {
		return store.Edit{}, false, err
	}
	edits := reconcile.Reconcile(&reconcile.Snapshot{Inspections: []*reconcile.Inspection{in}, OnlyInspections: true}).Edits
	if len(edits) == 0 {
		return store.Edit{}, false, nil
	}
	err := abandonFollowUps(ctx, s, in.Job)
	return encode(edits[0]), err == nil, err
}
