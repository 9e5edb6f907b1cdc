package registry

import (
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// etcd's default limits on a transaction, with room for framing in the second.
const (
	maxOps   = 128
	maxBytes = 1 << 20
)

// change is what one caller wants done atomically.
type change struct {
	guards []guard
	ops    []op
	// released, if set, tells waiting nodes to read this shard again.
	released *ShardID
}

// guard requires a key to be at a revision; 0 means absent.
type guard struct {
	key      string
	revision int64
}

func (g guard) compare(prefix string) clientv3.Cmp {
	// clientv3.Compare would make the same, by way of a deep copy.
	c := clientv3.ModRevision(prefix + g.key)
	c.GetCompare().TargetUnion = &etcdserverpb.Compare_ModRevision{ModRevision: g.revision}
	return c
}

type op struct {
	kind       opKind
	key, value string
}

type opKind uint8

const (
	put opKind = iota
	putLeased
	remove
	removeDir
)

func (o op) etcd(prefix string, lease clientv3.LeaseID) clientv3.Op {
	switch o.kind {
	case putLeased:
		return clientv3.OpPut(prefix+o.key, o.value, clientv3.WithLease(lease))
	case remove:
		return clientv3.OpDelete(prefix + o.key)
	case removeDir:
		return clientv3.OpDelete(prefix+o.key, clientv3.WithPrefix())
	default:
		return clientv3.OpPut(prefix+o.key, o.value)
	}
}

// batch is changes merged into one transaction, within etcd's limits.
type batch struct {
	prefix   string
	guards   []guard
	ops      []op
	released []ShardID

	bytes   int
	guarded map[guard]struct{}
	written map[string]struct{}
	// closed means that the batch removes a directory. etcd refuses a put inside
	// one in the same transaction, so such a change travels alone.
	closed bool
}

// reserved is room for a lane's own two compares, and its sequence and signal puts.
const reserved = 2

func newBatch(prefix string) *batch {
	return &batch{prefix: prefix, guarded: map[guard]struct{}{}, written: map[string]struct{}{}}
}

func (b *batch) reset() {
	clear(b.guarded)
	clear(b.written)
	clear(b.ops)
	*b = batch{prefix: b.prefix, guards: b.guards[:0], ops: b.ops[:0], guarded: b.guarded, written: b.written}
}

// add merges c into the batch if it fits. The first change always does.
func (b *batch) add(c *change) bool {
	bytes, guards, alone := 0, 0, false
	for _, g := range c.guards {
		if _, shared := b.guarded[g]; !shared {
			guards++
			bytes += len(b.prefix) + len(g.key)
		}
	}
	for _, o := range c.ops {
		if _, twice := b.written[o.key]; twice {
			return false
		}
		bytes += len(b.prefix) + len(o.key) + len(o.value)
		alone = alone || o.kind == removeDir
	}
	if len(b.ops) > 0 && (b.closed || alone || b.bytes+bytes > maxBytes ||
		len(b.guards)+guards > maxOps-reserved || len(b.ops)+len(c.ops) > maxOps-reserved) {
		return false
	}

	for _, g := range c.guards {
		if _, shared := b.guarded[g]; !shared {
			b.guarded[g] = struct{}{}
			b.guards = append(b.guards, g)
		}
	}
	for _, o := range c.ops {
		b.written[o.key] = struct{}{}
	}
	if c.released != nil {
		b.released = append(b.released, *c.released)
	}
	b.ops, b.bytes, b.closed = append(b.ops, c.ops...), b.bytes+bytes, alone
	return true
}

// etcd returns the transaction's parts, with room for the reserved ones.
func (b *batch) etcd(lease clientv3.LeaseID) ([]clientv3.Cmp, []clientv3.Op) {
	compares := slices.Grow([]clientv3.Cmp(nil), len(b.guards)+reserved)
	for _, g := range b.guards {
		compares = append(compares, g.compare(b.prefix))
	}
	ops := slices.Grow([]clientv3.Op(nil), len(b.ops)+reserved)
	for _, o := range b.ops {
		ops = append(ops, o.etcd(b.prefix, lease))
	}
	if len(b.released) > 0 {
		ops = append(ops, clientv3.OpPut(b.prefix+releasedKey, encode(b.released)))
	}
	return compares, ops
}
