package registry

import (
	"context"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Conn reads and writes the keys under one prefix. It is safe for concurrent use.
type Conn struct {
	client *clientv3.Client
	prefix string
	report Reporter
	// keepsTrying is set if there is a reporter, who can tell an operator what to fix.
	keepsTrying bool
	// latency is a moving average of the time that a small call takes, in nanoseconds.
	latency atomic.Int64
	epoch   atomic.Pointer[epoch]
}

// Reporter is told when an activity keeps failing, and with a nil error when it works.
// It must not block.
type Reporter func(activity string, err error)

// NewConn does no I/O. The caller owns the client. With no reporter, a call fails at once
// on an error that waiting does not fix, such as a wrong password.
func NewConn(client *clientv3.Client, prefix string, report Reporter) *Conn {
	c := &Conn{client: client, prefix: prefix, report: report, keepsTrying: report != nil}
	c.epoch.Store(newEpoch())
	if report == nil {
		c.report = func(string, error) {}
	}
	return c
}

// Prefix returns what comes before each key in etcd.
func (c *Conn) Prefix() string { return c.prefix }

// WithPrefix returns a Conn for another prefix, with the same client.
func (c *Conn) WithPrefix(prefix string) *Conn { return NewConn(c.client, prefix, nil) }

// Report passes the state of one of the caller's own activities to the reporter.
func (c *Conn) Report(activity string, err error) { c.report(activity, err) }

// Entry is a stored value. The zero Entry is an absent key.
type Entry struct {
	Value []byte
	// Revision is that of the last write, and Created that of the first.
	Revision, Created int64
}

// Exists reports whether the key is present.
func (e Entry) Exists() bool { return e.Revision != 0 }

func entryOf(kv *mvccpb.KeyValue) Entry {
	return Entry{Value: kv.Value, Revision: kv.ModRevision, Created: kv.CreateRevision}
}

// entryAt returns the answer to the i-th operation of a transaction, which is a get.
func entryAt(resp *clientv3.TxnResponse, i int) Entry {
	if kvs := resp.Responses[i].GetResponseRange().GetKvs(); len(kvs) > 0 {
		return entryOf(kvs[0])
	}
	return Entry{}
}

// Get reads one key.
func (c *Conn) Get(ctx context.Context, key string) (Entry, error) {
	entries, err := c.GetAll(ctx, key)
	return entries[0], err
}

// GetAll reads up to MaxOps keys at one revision. It returns an entry for each, also with an error.
func (c *Conn) GetAll(ctx context.Context, keys ...string) ([]Entry, error) {
	resp, err := c.txn(ctx, reading, nil, c.gets(keys)...)
	return entriesOf(resp, err, len(keys)), err
}

// GetOnce is GetAll with one try. It also returns etcd's revision.
func (c *Conn) GetOnce(ctx context.Context, keys ...string) (_ []Entry, revision int64, _ error) {
	resp, err := c.client.Txn(ctx).Then(c.gets(keys)...).Commit()
	if err == nil {
		revision = resp.Header.Revision
	}
	return entriesOf(resp, err, len(keys)), revision, err
}

func (c *Conn) gets(keys []string) []clientv3.Op {
	ops := make([]clientv3.Op, len(keys))
	for i, key := range keys {
		ops[i] = blankGet
		ops[i].WithKeyBytes(joinKey(c.prefix, key))
	}
	return ops
}

func entriesOf(resp *clientv3.TxnResponse, err error, n int) []Entry {
	entries := make([]Entry, n)
	for i := 0; i < n && err == nil; i++ {
		entries[i] = entryAt(resp, i)
	}
	return entries
}

// Apply makes a change without a session, and returns its revision, or 0 if a condition did
// not hold. That can be because an earlier, unanswered try has landed, so the caller reads again.
func (c *Conn) Apply(ctx context.Context, change Change) (int64, error) {
	compares, ops := change.etcd(c.prefix, clientv3.NoLease)
	resp, err := c.txn(ctx, writing, compares, ops...)
	if err != nil || !resp.Succeeded {
		return 0, err
	}
	return resp.Header.Revision, nil
}

// DeleteRange deletes the keys in [from, to).
func (c *Conn) DeleteRange(ctx context.Context, from, to string) error {
	_, err := c.txn(ctx, writing, nil, clientv3.OpDelete(c.prefix+from, clientv3.WithRange(c.prefix+to)))
	return err
}

// txn runs a transaction that is safe to repeat.
func (c *Conn) txn(ctx context.Context, a activity, compares []clientv3.Cmp, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return c.retry(ctx, a, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		epoch := c.epoch.Load()
		newest := epoch.newest.Load()
		resp, err := c.client.Txn(ctx).If(compares...).Then(ops...).Commit()
		if err != nil {
			return nil, err
		}
		return resp, c.checkRevision(ctx, epoch, newest, resp.Header.Revision)
	})
}

// writeOnce makes one write, and repeats it only if a learner refused it.
func (c *Conn) writeOnce(ctx context.Context, o Op, lease clientv3.LeaseID) error {
	_, err := skipLearner(c.client, func() (clientv3.OpResponse, error) { return c.client.Do(ctx, o.etcd(c.prefix, lease)) })
	return err
}
