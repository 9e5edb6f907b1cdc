package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// Results reads what the upstreams' runs and sub-tasks left for a follow-up's window, in
// the order of job.Results. It returns a *job.IncompleteError rather than only some of it.
func (s *Store) Results(ctx context.Context, follower string, after []string, window flow.Span) (results []job.Result, _ error) {
	outputs := make([]flow.Output, len(after))
	for i, name := range after {
		outputs[i] = flow.Output{Job: name, Window: window}
		if err := s.readOutput(ctx, &outputs[i]); err != nil {
			return nil, err
		}
	}
	// Read last: results go only after the state has let go of them.
	state, err := s.State(ctx, follower)
	if err != nil {
		return nil, err
	}
	var missing string
	for i := range outputs {
		o := &outputs[i]
		o.Reporting, o.Intact = slices.Contains(state.Reporting, o.Job), state.Awaits(window.At) || state.Last.Holds(window.At)
		found, why := o.Results()
		results, missing = append(results, found...), cmp.Or(missing, why)
	}
	if missing != "" {
		return nil, &job.IncompleteError{Missing: missing, Found: results}
	}
	return results, nil
}

// readOutput reads receipts last. They are removed no later than their sub-tasks' keys,
// so a removal in between shows as a missing run.
func (s *Store) readOutput(ctx context.Context, o *flow.Output) error {
	var corrupt error
	from, to := s.fireRange(resultsDir, o.Job, o.Window)
	err := s.scanRange(ctx, from, to, func(key string, e Entry) {
		switch id, kind, ok := splitSubTaskKey(strings.TrimPrefix(key, resultsDir)); {
		case !ok || !o.Window.Holds(id.Fire):
		case kind == submittedKind:
			o.AddSubmitted(id)
		default:
			r, err := decode[SubResult](key, e)
			corrupt = cmp.Or(corrupt, err)
			o.AddSucceeded(id, r.Result, r.Repeat)
		}
	})
	if err != nil || corrupt != nil {
		return cmp.Or(err, corrupt)
	}
	add := func(key string, e Entry) {
		if id, ok := splitReceipt(strings.TrimPrefix(key, flowDir)); ok {
			if r, ok := decodeReceipt(id, e); ok {
				o.AddReceipt(r, e.Revision)
			}
		}
	}
	from, to = s.fireRange(flowDir, o.Job, o.Window)
	if err = s.scanRange(ctx, from, to, add); err != nil || o.EndsEvenly() {
		return err
	}
	return s.scanRange(ctx, to, clientv3.GetPrefixRangeEnd(s.prefix+jobDir(flowDir, o.Job)), add)
}

// fireRange bounds the keys of a job's fires from the start of a span to its end.
func (s *Store) fireRange(dir, job string, span flow.Span) (from, to string) {
	return s.prefix + dir + FirePrefix(job, span.Since), s.prefix + dir + FirePrefix(job, span.At) + "~"
}

// LastReceipt returns what flow.Ledger.Revision does for a ledger that is up to date.
func (s *Store) LastReceipt(ctx context.Context, job string, span flow.Span) (int64, error) {
	from, to := s.fireRange(flowDir, job, span)
	resp, err := s.txn(ctx, listing, clientv3.OpGet(from, clientv3.WithRange(to), clientv3.WithKeysOnly(),
		clientv3.WithSort(clientv3.SortByModRevision, clientv3.SortDescend), clientv3.WithLimit(1)))
	if err != nil {
		return 0, err
	}
	return entryAt(resp, 0).Revision, nil
}

// decodeReceipt reports false for a receipt that is absent or corrupt.
func decodeReceipt(id ReceiptID, e Entry) (_ scheduler.Receipt, ok bool) {
	r, err := decode[scheduler.Receipt]("", e)
	r.Fire, r.Shard, r.Request = id.Fire, id.Shard, id.Request
	return r, err == nil && validShard(r.Shards-1) && validShard(r.Shard)
}

// File puts a receipt's entry into a ledger, or takes it out. A corrupt receipt
// counts as absent, so its fire waits until the shard is run again.
func File(ledger *flow.Ledger, id ReceiptID, e Entry, now time.Time) {
	if r, ok := decodeReceipt(id, e); ok {
		ledger.Put(r, e.Revision, len(e.Value)+flow.ReceiptOverhead, now)
	} else {
		ledger.Remove(id.Fire, id.Shard, id.Request)
	}
}
