package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

const stateName = "state"

func stateKey(job string) string { return jobDir(flowDir, job) + stateName }

// StoredState is a follow-up's state as read.
type StoredState struct {
	flow.State
	// Revision is 0 if there is none.
	Revision int64
}

// DecodeState reads a follow-up's state. A corrupt one has no After, so the leader
// starts it again.
func DecodeState(e Entry) StoredState {
	state, err := decode[flow.State]("", e)
	if err != nil {
		state = flow.State{}
	}
	return StoredState{state, e.Revision}
}

// PutState replaces the state that was stored at a revision; nil removes it.
func PutState(name string, of Entry, revision int64, state *flow.State) Edit {
	return edit(putOrDelete(stateKey(name), state, state != nil)).ifAt(JobKey(name), of.Revision).ifAt(stateKey(name), revision)
}

// State reads a follow-up's state.
func (s *Store) State(ctx context.Context, name string) (StoredState, error) {
	entry, err := s.conn.Get(ctx, stateKey(name))
	return DecodeState(entry), err
}

// Flow reads a job's receipts and, if it is a follow-up, its state.
func (s *Store) Flow(ctx context.Context, name string) (*flow.Receipts, StoredState, error) {
	var update collector
	err := s.scan(ctx, jobDir(flowDir, name), update.Changed)
	receipts, now := &flow.Receipts{}, time.Now()
	for id, e := range update.Receipts {
		UpdateReceipts(receipts, id, e, now)
	}
	return receipts, DecodeState(update.States[name]), err
}

// Upstreams reads the receipts of a follow-up's upstreams.
func (s *Store) Upstreams(ctx context.Context, after []string) ([]flow.Upstream, error) {
	upstreams := make([]flow.Upstream, len(after))
	for i, name := range after {
		receipts, state, err := s.Flow(ctx, name)
		if err != nil {
			return nil, err
		}
		upstreams[i] = flow.Upstream{Name: name, Receipts: receipts}
		if len(state.After) > 0 {
			upstreams[i].State = &state.State
		}
	}
	return upstreams, nil
}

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
	// The state is read last, as results are removed only after it no longer lists their window.
	state, err := s.State(ctx, follower)
	if err != nil {
		return nil, err
	}
	var missing string
	for i := range outputs {
		o := &outputs[i]
		o.LeavesResults, o.Intact = slices.Contains(state.LeavesResults, o.Job), state.Awaits(window.At) || state.Last.Holds(window.At)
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
