package registry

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
	// newest is the highest revision that the Conn has seen.
	newest atomic.Int64
}

func newEpoch() *epoch {
	e := &epoch{}
	e.ctx, e.end = context.WithCancelCause(context.Background())
	return e
}

// checkRevision ends the epoch if etcd's revision has gone back. It compares the revision that a
// call was answered with to the epoch's newest before that call. Ending the epoch cancels runs, and
// the answer may only be from a member that lags, so a linearizable read must confirm it.
func (c *Conn) checkRevision(ctx context.Context, e *epoch, newest, answered int64) error {
	if answered >= newest {
		raise(&e.newest, answered)
		return nil
	}
	resp, err := skipLearner(c.client, func() (*clientv3.GetResponse, error) {
		return c.client.Get(ctx, c.prefix+tokenBaseKey, clientv3.WithCountOnly())
	})
	if err == nil && resp.Header.Revision < newest && c.epoch.CompareAndSwap(e, newEpoch()) {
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
