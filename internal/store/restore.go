package store

import (
	"context"
	"errors"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
)

var errRestored = errors.New("etcd's revision went back, as after a restore from a backup")

// epoch is a time during which etcd's revision only grew. Sessions and watches end with
// their epoch: what they know of etcd's keys and revisions may no longer be so.
type epoch struct {
	ctx context.Context
	end context.CancelCauseFunc
	// newest is the highest revision that the store has seen.
	newest atomic.Int64
}

func newEpoch() *epoch {
	e := &epoch{}
	e.ctx, e.end = context.WithCancelCause(context.Background())
	return e
}

// checkRevision takes a revision that etcd answered with, and the epoch's newest as it was before
// the call. It ends the epoch if etcd has gone back. That cancels runs, and one answer may just be
// from a member that lags, so a linearizable read must confirm it.
func (s *Store) checkRevision(ctx context.Context, e *epoch, newest, answered int64) error {
	if answered >= newest {
		raise(&e.newest, answered)
		return nil
	}
	resp, err := pastLearner(s.client, func() (*clientv3.GetResponse, error) {
		return s.client.Get(ctx, s.prefix+formatKey, clientv3.WithCountOnly())
	})
	if err == nil && resp.Header.Revision < newest && s.epoch.CompareAndSwap(e, newEpoch()) {
		e.end(errRestored)
	}
	return err
}

// raise sets a number to at least the given value.
func raise(n *atomic.Int64, to int64) {
	for old := n.Load(); old < to && !n.CompareAndSwap(old, to); {
		old = n.Load()
	}
}
