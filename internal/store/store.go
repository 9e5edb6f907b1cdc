package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/names"
)

// Store is one namespace in etcd.
type Store struct {
	client *clientv3.Client
	prefix string
	report Reporter
	// patient is set for a store with a reporter, which never gives up on a call.
	patient bool
	// windows, if set, replaces the reading of open windows.
	windows WindowsReader
	// usual is a moving average of the time that a small call takes, in nanoseconds.
	usual atomic.Int64
	// headroom is the quota.Space.Headroom of the last look, or 0.
	headroom atomic.Int64
	// perRevision is its quota.Space.PerRevision, or 0.
	perRevision atomic.Int64
	epoch       atomic.Pointer[epoch]
}

// Reporter hears that an activity keeps failing, and with a nil error that it
// works. It must not block.
type Reporter func(activity string, err error)

// NewStore returns the namespace's store. The caller owns the client. With no
// reporter to tell, a call fails at once on an error that waiting will not mend.
func NewStore(client *clientv3.Client, namespace string, report Reporter) *Store {
	s := &Store{client: client, prefix: root + names.Escape(namespace) + "/", report: report, patient: report != nil}
	s.epoch.Store(newEpoch())
	if report == nil {
		s.report = func(string, error) {}
	}
	return s
}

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

// entryAt returns the answer to the i-th operation of a transaction, a get.
func entryAt(resp *clientv3.TxnResponse, i int) Entry {
	if kvs := resp.Responses[i].GetResponseRange().GetKvs(); len(kvs) > 0 {
		return entryOf(kvs[0])
	}
	return Entry{}
}

// get reads up to maxOps keys at one revision.
func (s *Store) get(ctx context.Context, keys ...string) ([]Entry, error) {
	ops := make([]clientv3.Op, len(keys))
	for i, key := range keys {
		ops[i] = anyGet
		ops[i].WithKeyBytes(whole(s.prefix, key))
	}
	entries := make([]Entry, len(keys))
	resp, err := s.txn(ctx, reading, ops...)
	if err != nil {
		return entries, err
	}
	for i := range entries {
		entries[i] = entryAt(resp, i)
	}
	return entries, nil
}

// txn runs operations that are safe to repeat, at one revision.
func (s *Store) txn(ctx context.Context, a activity, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return s.txnIf(ctx, a, nil, ops)
}

func (s *Store) txnIf(ctx context.Context, a activity, compares []clientv3.Cmp, ops []clientv3.Op) (*clientv3.TxnResponse, error) {
	return persist(ctx, s, a, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		epoch := s.epoch.Load()
		newest := epoch.newest.Load()
		resp, err := s.client.Txn(ctx).If(compares...).Then(ops...).Commit()
		if err != nil {
			return nil, err
		}
		return resp, s.checkRevision(ctx, epoch, newest, resp.Header.Revision)
	})
}

// page reads keys in [from, to), which are whole keys. The answer is nil if the
// revision, unless that is 0 for the latest, has been compacted.
func (s *Store) page(ctx context.Context, from, to string, revision int64, limit int) (*clientv3.GetResponse, error) {
	return persist(ctx, s, listing, func(ctx context.Context) (*clientv3.GetResponse, error) {
		resp, err := s.client.Get(ctx, from, clientv3.WithRange(to), clientv3.WithRev(revision), clientv3.WithLimit(int64(limit)))
		if errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrFutureRev) {
			return nil, nil
		}
		return resp, err
	})
}

const pageKeys = 10_000

// after returns where the page after this one begins.
func after(page *clientv3.GetResponse) string { return string(page.Kvs[len(page.Kvs)-1].Key) + "\x00" }

// list reads the keys in [from, to) at one revision, which it returns.
func (s *Store) list(ctx context.Context, from, to string) (map[string]Entry, int64, error) {
	entries, revision := map[string]Entry{}, int64(0)
	for next := s.prefix + from; ; {
		page, err := s.page(ctx, next, s.prefix+to, revision, pageKeys)
		if err != nil {
			return nil, 0, err
		}
		if page == nil {
			return s.list(ctx, from, to)
		}
		revision = cmp.Or(revision, page.Header.Revision)
		for _, kv := range page.Kvs {
			entries[string(kv.Key[len(s.prefix):])] = entryOf(kv)
		}
		if !page.More {
			return entries, revision, nil
		}
		next = after(page)
	}
}

func (s *Store) listDir(ctx context.Context, dir string) (map[string]Entry, error) {
	entries, _, err := s.list(ctx, dir, clientv3.GetPrefixRangeEnd(dir))
	return entries, err
}

// scan calls each with the keys of a directory in order, a page at a time and not
// all at one revision.
func (s *Store) scan(ctx context.Context, dir string, each func(key string, e Entry)) error {
	return s.scanRange(ctx, s.prefix+dir, clientv3.GetPrefixRangeEnd(s.prefix+dir), each)
}

// scanRange is scan for [from, to), which are whole keys.
func (s *Store) scanRange(ctx context.Context, from, to string, each func(key string, e Entry)) error {
	for {
		page, err := s.page(ctx, from, to, 0, pageKeys)
		if err != nil {
			return err
		}
		for _, kv := range page.Kvs {
			each(string(kv.Key[len(s.prefix):]), entryOf(kv))
		}
		if !page.More {
			return nil
		}
		from = after(page)
	}
}

// count returns how many keys a directory holds.
func (s *Store) count(ctx context.Context, dir string) (int, error) {
	resp, err := s.txn(ctx, listing, clientv3.OpGet(s.prefix+dir, clientv3.WithPrefix(), clientv3.WithCountOnly()))
	if err != nil {
		return 0, err
	}
	return int(resp.Responses[0].GetResponseRange().Count), nil
}

// encode marshals one of Rota's own types, none of which can fail to marshal
// once its times are within the years 0 to 9999.
func encode[T any](v T) []byte {
	data, _ := json.Marshal(v)
	return data
}
