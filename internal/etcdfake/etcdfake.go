// Package etcdfake is an etcd in memory, for tests that run in a testing/synctest bubble or
// must decide the fate of each transaction. It has keys, transactions, leases and a size.
// It has no watches and keeps no history. Behaviour that rests on etcd itself is tested
// against a real one, with package etcdtest.
package etcdfake

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// Etcd is one fake server. Set its exported fields before a client uses it.
type Etcd struct {
	// OnTxn, if set, stands in for each transaction. It may pass that to Apply any number of times, also later.
	OnTxn func(context.Context, *pb.TxnRequest) (*pb.TxnResponse, error)
	// Size, if set, answers calls of Status. Otherwise they are denied, as for a user that is not root.
	Size func() (inUse, quota int64)

	mu       sync.Mutex
	revision int64
	keys     map[string]*mvccpb.KeyValue
	leases   map[int64]*lease
	granted  int64
}

// New returns an empty server.
func New() *Etcd {
	return &Etcd{revision: 1, keys: map[string]*mvccpb.KeyValue{}, leases: map[int64]*lease{}}
}

// Client returns a client that is closed when the test ends.
func (e *Etcd) Client(t testing.TB) *clientv3.Client {
	client := clientv3.NewCtxClient(t.Context())
	client.KV, client.Lease = clientv3.NewKVFromKVClient(kv{etcd: e}, client), lessor{etcd: e}
	client.Maintenance = maintenance{etcd: e}
	return client
}

// Writes returns how often a key has been written since it was created.
func (e *Etcd) Writes(key string) int64 {
	e.lock()
	defer e.mu.Unlock()
	return e.keys[key].GetVersion()
}

// Backup returns a function that takes the keys and the revision back to what they are now.
func (e *Etcd) Backup() (restore func()) {
	e.lock()
	defer e.mu.Unlock()
	keys, revision := maps.Clone(e.keys), e.revision
	return func() {
		e.lock()
		defer e.mu.Unlock()
		e.keys, e.revision = keys, revision
	}
}

// Apply runs a transaction that has none nested in it.
func (e *Etcd) Apply(txn *pb.TxnRequest) (*pb.TxnResponse, error) {
	e.lock()
	defer e.mu.Unlock()
	resp, ops := &pb.TxnResponse{Succeeded: true}, txn.Success
	if slices.ContainsFunc(txn.Compare, e.fails) {
		resp.Succeeded, ops = false, txn.Failure
	}
	for _, op := range ops {
		if id := op.GetRequestPut().GetLease(); id != 0 && e.leases[id] == nil {
			return nil, rpctypes.ErrGRPCLeaseNotFound
		}
	}
	next := e.revision + 1
	for _, op := range ops {
		answer := &pb.ResponseOp{}
		if get := op.GetRequestRange(); get != nil {
			answer.Response = &pb.ResponseOp_ResponseRange{ResponseRange: e.read(get)}
		} else if put := op.GetRequestPut(); put != nil {
			was := e.keys[string(put.Key)]
			e.keys[string(put.Key)], e.revision = &mvccpb.KeyValue{
				Key: put.Key, Value: bytes.Clone(put.Value), Lease: put.Lease,
				CreateRevision: cmp.Or(was.GetCreateRevision(), next), ModRevision: next, Version: was.GetVersion() + 1,
			}, next
		} else {
			for _, kv := range e.find(op.GetRequestDeleteRange().Key, op.GetRequestDeleteRange().RangeEnd) {
				delete(e.keys, string(kv.Key))
				e.revision = next
			}
		}
		resp.Responses = append(resp.Responses, answer)
	}
	resp.Header = e.header()
	return resp, nil
}

func (e *Etcd) header() *pb.ResponseHeader { return &pb.ResponseHeader{Revision: e.revision} }

func (e *Etcd) find(from, to []byte) (found []*mvccpb.KeyValue) {
	if len(to) == 0 {
		if kv := e.keys[string(from)]; kv != nil {
			found = append(found, kv)
		}
		return found
	}
	for key, kv := range e.keys {
		if key >= string(from) && key < string(to) {
			found = append(found, kv)
		}
	}
	slices.SortFunc(found, func(a, b *mvccpb.KeyValue) int { return bytes.Compare(a.Key, b.Key) })
	return found
}

func (e *Etcd) read(get *pb.RangeRequest) *pb.RangeResponse {
	resp := &pb.RangeResponse{Header: e.header(), Kvs: e.find(get.Key, get.RangeEnd)}
	resp.Count = int64(len(resp.Kvs))
	if get.SortTarget == pb.RangeRequest_MOD {
		slices.SortFunc(resp.Kvs, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(b.ModRevision, a.ModRevision) })
	}
	if get.CountOnly {
		resp.Kvs = nil
	} else if get.Limit > 0 && resp.Count > get.Limit {
		resp.Kvs, resp.More = resp.Kvs[:get.Limit], true
	}
	return resp
}

func (e *Etcd) fails(c *pb.Compare) bool {
	kvs := e.find(c.Key, c.RangeEnd)
	if len(kvs) == 0 {
		kvs = append(kvs, nil)
	}
	return slices.ContainsFunc(kvs, func(kv *mvccpb.KeyValue) bool {
		switch {
		case c.Target == pb.Compare_VALUE:
			return kv == nil || !bytes.Equal(kv.Value, c.GetValue())
		case c.Target == pb.Compare_MOD:
			return kv.GetModRevision() != c.GetModRevision()
		case c.Result == pb.Compare_GREATER:
			return kv.GetCreateRevision() <= c.GetCreateRevision()
		}
		return kv.GetCreateRevision() != c.GetCreateRevision()
	})
}

type lease struct {
	ttl     int64
	renewed time.Time
}

// lock also ends the leases that have expired.
func (e *Etcd) lock() {
	e.mu.Lock()
	for id, l := range e.leases {
		if time.Since(l.renewed) >= time.Duration(l.ttl)*time.Second {
			e.revoke(id)
		}
	}
}

func (e *Etcd) revoke(id int64) {
	delete(e.leases, id)
	maps.DeleteFunc(e.keys, func(_ string, kv *mvccpb.KeyValue) bool { return kv.Lease == id })
	e.revision++
}

// These embed the interfaces that they implement in part. Any other call panics.
type (
	kv struct {
		pb.KVClient
		etcd *Etcd
	}
	lessor struct {
		clientv3.Lease
		etcd *Etcd
	}
	maintenance struct {
		clientv3.Maintenance
		etcd *Etcd
	}
)

func (k kv) Txn(ctx context.Context, txn *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	if k.etcd.OnTxn != nil {
		return k.etcd.OnTxn(ctx, txn)
	}
	return k.etcd.Apply(txn)
}

func (k kv) Put(_ context.Context, put *pb.PutRequest, _ ...grpc.CallOption) (*pb.PutResponse, error) {
	_, err := k.etcd.Apply(&pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: put}}}})
	return &pb.PutResponse{}, err
}

func (k kv) Range(_ context.Context, get *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	k.etcd.lock()
	defer k.etcd.mu.Unlock()
	if get.Revision != 0 && get.Revision != k.etcd.revision {
		return nil, rpctypes.ErrGRPCCompacted
	}
	return k.etcd.read(get), nil
}

func (l lessor) Grant(_ context.Context, ttl int64) (*clientv3.LeaseGrantResponse, error) {
	e := l.etcd
	e.lock()
	defer e.mu.Unlock()
	e.granted++
	e.leases[e.granted] = &lease{ttl, time.Now()}
	return &clientv3.LeaseGrantResponse{ResponseHeader: e.header(), ID: clientv3.LeaseID(e.granted), TTL: ttl}, nil
}

func (l lessor) KeepAliveOnce(_ context.Context, id clientv3.LeaseID) (*clientv3.LeaseKeepAliveResponse, error) {
	e := l.etcd
	e.lock()
	defer e.mu.Unlock()
	granted := e.leases[int64(id)]
	if granted == nil {
		return nil, rpctypes.ErrLeaseNotFound
	}
	granted.renewed = time.Now()
	return &clientv3.LeaseKeepAliveResponse{ResponseHeader: e.header(), ID: id, TTL: granted.ttl}, nil
}

func (l lessor) Revoke(_ context.Context, id clientv3.LeaseID) (*clientv3.LeaseRevokeResponse, error) {
	l.etcd.lock()
	defer l.etcd.mu.Unlock()
	l.etcd.revoke(int64(id))
	return &clientv3.LeaseRevokeResponse{}, nil
}

func (m maintenance) Status(context.Context, string) (*clientv3.StatusResponse, error) {
	if m.etcd.Size == nil {
		return nil, rpctypes.ErrPermissionDenied
	}
	inUse, quota := m.etcd.Size()
	return &clientv3.StatusResponse{DbSize: inUse, DbSizeInUse: inUse, DbSizeQuota: quota}, nil
}
