package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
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
	err := s.conn.Scan(ctx, spanRange(resultsDir, o.Job, o.Window), func(key string, e Entry) {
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
	inWindow := spanRange(flowDir, o.Job, o.Window)
	if err := s.conn.Scan(ctx, inWindow, add); err != nil || o.EndsEvenly() {
		return err
	}
	return s.conn.Scan(ctx, registry.Range{From: inWindow.To, To: registry.Dir(jobDir(flowDir, o.Job)).To}, add)
}

// spanRange returns a job's keys for the scheduled times from the start of a span to its end.
func spanRange(dir, job string, span flow.Span) registry.Range {
	return registry.Range{From: dir + FirePrefix(job, span.Since), To: dir + FirePrefix(job, span.At) + "~"}
}

// LastReceipt returns what flow.Ledger.Revision does for a ledger that is up to date.
func (s *Store) LastReceipt(ctx context.Context, job string, span flow.Span) (int64, error) {
	return s.conn.LastRevision(ctx, spanRange(flowDir, job, span))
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
