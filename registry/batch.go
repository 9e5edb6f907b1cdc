package registry

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// MaxOps is etcd's default limit on the operations of a transaction, and on its compares.
	MaxOps = 128
	// MaxChangeOps is the most operations, or conditions, that a session's change may have.
	MaxChangeOps = MaxOps - laneOps
	// laneOps is room for a lane's own two compares, and for its puts of the sequence and the signals.
	laneOps = 2
	// maxBytes is below etcd's default limit on a request, which leaves room for framing.
	maxBytes = 1 << 20
)

// gRPC, at both ends, takes a buffer of 1 MiB for any message over 32 KiB. So a batch
// stays below that if it has enough operations to be worth sending.
const (
	smallBytes = 31 << 10
	enoughOps  = 48
	framing    = 12
)

// txnSize is what etcd limits in a transaction.
type txnSize struct{ bytes, ops int }

// batch is changes merged into one transaction, within etcd's limits.
type batch struct {
	prefix     string
	conditions []Condition
	ops        []Op
	// signals is a JSON array without its closing bracket, or nil.
	signals []byte

	// etcdOps holds the client's form of the operations. That is large, so it comes from a pool.
	etcdOps *[MaxOps]clientv3.Op

	// limit applies to a batch of several changes.
	limit    txnSize
	bytes    int
	required map[Condition]struct{}
	written  map[string]struct{}
	// closed means that the batch deletes a directory. etcd refuses a put inside that
	// directory in the same transaction, so such a change is sent alone.
	closed bool
}

func newBatch(prefix string) *batch {
	return &batch{prefix: prefix, required: map[Condition]struct{}{}, written: map[string]struct{}{}}
}

var etcdOpsPool = sync.Pool{New: func() any { return new([MaxOps]clientv3.Op) }}

// reset empties the batch. What its etcd method returned must no longer be in use.
func (b *batch) reset() {
	if b.etcdOps != nil {
		clear(b.etcdOps[:min(len(b.ops)+laneOps, MaxOps)])
		etcdOpsPool.Put(b.etcdOps)
	}
	clear(b.required)
	clear(b.written)
	clear(b.ops)
	*b = batch{prefix: b.prefix, conditions: b.conditions[:0], ops: b.ops[:0], required: b.required, written: b.written}
}

// add merges c into the batch if it fits. The first change always fits.
func (b *batch) add(c *Change) bool {
	bytes, conditions, alone := 0, 0, false
	for _, condition := range c.If {
		if _, shared := b.required[condition]; !shared {
			conditions++
			bytes += framing + len(b.prefix) + len(condition.Key)
		}
	}
	for _, o := range c.Then {
		if _, twice := b.written[o.Key]; twice {
			return false
		}
		bytes += framing + len(b.prefix) + len(o.Key) + len(o.Value)
		alone = alone || o.Kind == OpDeleteDir
	}
	overLimit := b.bytes+bytes > b.limit.bytes || len(b.conditions)+conditions > b.limit.ops || len(b.ops)+len(c.Then) > b.limit.ops
	outgrowsSmall := len(b.ops) >= enoughOps && b.bytes <= smallBytes && b.bytes+bytes > smallBytes
	if len(b.ops)+len(b.conditions) > 0 && (b.closed || alone || overLimit || outgrowsSmall) {
		return false
	}

	for i := 0; i < len(c.If) && conditions > 0; i++ {
		if _, shared := b.required[c.If[i]]; !shared {
			b.required[c.If[i]] = struct{}{}
			b.conditions = append(b.conditions, c.If[i])
		}
	}
	for _, o := range c.Then {
		b.written[o.Key] = struct{}{}
	}
	if c.Signal != nil {
		b.signals = append(append(b.signals, ','), c.Signal...)
		b.signals[0] = '['
	}
	b.ops, b.bytes, b.closed = append(b.ops, c.Then...), b.bytes+bytes, alone
	return true
}

func (b *batch) size() txnSize { return txnSize{b.bytes, max(len(b.ops), len(b.conditions))} }

// etcd returns the transaction's parts, with room for a lane's own.
func (b *batch) etcd(lease clientv3.LeaseID) ([]clientv3.Cmp, []clientv3.Op) {
	compares := make([]clientv3.Cmp, 0, len(b.conditions)+laneOps)
	for _, condition := range b.conditions {
		compares = append(compares, condition.etcd(b.prefix))
	}
	if b.etcdOps == nil {
		b.etcdOps = etcdOpsPool.Get().(*[MaxOps]clientv3.Op)
	}
	ops := b.etcdOps[:0]
	for _, o := range b.ops {
		ops = append(ops, o.etcd(b.prefix, lease))
	}
	if b.signals != nil {
		ops = append(ops, Put(SignalKey, append(b.signals, ']')).etcd(b.prefix, clientv3.NoLease))
	}
	return compares, ops
}

// ErrTooLarge means that etcd can never take a write, because of its size.
var ErrTooLarge = errors.New("the write is too large for etcd")

// isTooLarge reports whether a request exceeded etcd's limit on size or operations, or gRPC's limit on messages.
func isTooLarge(err error) bool {
	return errors.Is(err, rpctypes.ErrRequestTooLarge) || errors.Is(err, rpctypes.ErrTooManyOps) ||
		status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), "message larger than max")
}

// refusedSize is the smallest transaction that etcd has refused as too large, by each measure,
// or 0. A session's lanes never again send as much.
type refusedSize struct{ bytes, ops atomic.Int64 }

func (r *refusedSize) learn(sent txnSize, err error) {
	least, n := &r.bytes, int64(sent.bytes)
	if errors.Is(err, rpctypes.ErrTooManyOps) {
		least, n = &r.ops, int64(sent.ops)
	}
	for old := least.Load(); !least.CompareAndSwap(old, min(cmp.Or(old, n), n)); {
		old = least.Load()
	}
}

// batchLimit is half of what was refused, if anything was.
func (r *refusedSize) batchLimit() txnSize {
	limit := txnSize{maxBytes, MaxChangeOps}
	if bytes := int(r.bytes.Load()); bytes > 0 {
		limit.bytes = min(max(bytes/2, 1), maxBytes)
	}
	if ops := int(r.ops.Load()); ops > 0 {
		limit.ops = max(ops/2, 1)
	}
	return limit
}

func (r *refusedSize) reachedBy(s txnSize) bool {
	bytes, ops := int(r.bytes.Load()), int(r.ops.Load())
	return bytes > 0 && s.bytes >= bytes || ops > 0 && s.ops >= ops
}
