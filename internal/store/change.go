package store

import (
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// etcd's default limits on a transaction, with room for framing in the second.
const (
	maxOps   = 128
	maxBytes = 1 << 20
)

// gRPC, at both ends, takes a buffer of 1 MiB for any message over 32 KiB. So a batch
// stops short of that if it has enough operations to be worth sending.
const (
	smallBytes = 31 << 10
	enoughOps  = 48
	framing    = 12
)

// change is what one caller wants done atomically.
type change struct {
	guards []guard
	ops    []op
	// released, if set, tells waiting nodes to read this shard again.
	released *ShardID
	// former, if set, is the size of a value that the change replaces or removes.
	former former
	// renews means that it rewrites a task, and neither ends its schedule nor closes a window.
	renews bool
}

type former struct {
	key   string
	bytes int
}

// guard requires a key to be at a revision; 0 means absent.
type guard struct {
	key      string
	revision int64
}

func (g guard) compare(prefix string) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(prefix+g.key), "=", g.revision)
}

type op struct {
	kind  opKind
	key   string
	value []byte
}

type opKind uint8

const (
	put opKind = iota
	putLeased
	remove
	removeDir
)

// Copying these spares the allocations that making an operation takes.
var anyPut, anyDelete, anyGet = clientv3.OpPut("", ""), clientv3.OpDelete(""), clientv3.OpGet("")

func whole(prefix, key string) []byte {
	return append(append(make([]byte, 0, len(prefix)+len(key)), prefix...), key...)
}

func (o op) etcd(prefix string, lease clientv3.LeaseID) clientv3.Op {
	etcd := anyPut
	switch o.kind {
	case putLeased:
		etcd = clientv3.OpPut("", "", clientv3.WithLease(lease))
	case remove:
		etcd = anyDelete
	case removeDir:
		return clientv3.OpDelete(prefix+o.key, clientv3.WithPrefix())
	}
	etcd.WithKeyBytes(whole(prefix, o.key))
	etcd.WithValueBytes(o.value)
	return etcd
}

// batch is changes merged into one transaction, within etcd's limits.
type batch struct {
	prefix   string
	guards   []guard
	ops      []op
	released []ShardID

	// etcdOps is where etcd builds the operations, which are large.
	etcdOps *[maxOps]clientv3.Op

	// most limits a batch of several changes.
	most    size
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
	return &batch{prefix: prefix, most: size{maxBytes, maxOps - reserved}, guarded: map[guard]struct{}{}, written: map[string]struct{}{}}
}

var scratch = sync.Pool{New: func() any { return new([maxOps]clientv3.Op) }}

// reset ends the life of what etcd returned.
func (b *batch) reset() {
	if b.etcdOps != nil {
		clear(b.etcdOps[:min(len(b.ops)+reserved, maxOps)])
		scratch.Put(b.etcdOps)
	}
	clear(b.guarded)
	clear(b.written)
	clear(b.ops)
	*b = batch{prefix: b.prefix, most: b.most, guards: b.guards[:0], ops: b.ops[:0], guarded: b.guarded, written: b.written}
}

// add merges c into the batch if it fits. The first change always does.
func (b *batch) add(c *change) bool {
	bytes, guards, alone := 0, 0, false
	for _, g := range c.guards {
		if _, shared := b.guarded[g]; !shared {
			guards++
			bytes += framing + len(b.prefix) + len(g.key)
		}
	}
	for _, o := range c.ops {
		if _, twice := b.written[o.key]; twice {
			return false
		}
		bytes += framing + len(b.prefix) + len(o.key) + len(o.value)
		alone = alone || o.kind == removeDir
	}
	if len(b.ops)+len(b.guards) > 0 && (b.closed || alone || b.bytes+bytes > b.most.bytes ||
		len(b.ops) >= enoughOps && b.bytes <= smallBytes && b.bytes+bytes > smallBytes ||
		len(b.guards)+guards > b.most.ops || len(b.ops)+len(c.ops) > b.most.ops) {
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

func (b *batch) size() size { return size{b.bytes, max(len(b.ops), len(b.guards))} }

// etcd returns the transaction's parts, with room for the reserved ones.
func (b *batch) etcd(lease clientv3.LeaseID) ([]clientv3.Cmp, []clientv3.Op) {
	compares := slices.Grow([]clientv3.Cmp(nil), len(b.guards)+reserved)
	for _, g := range b.guards {
		compares = append(compares, g.compare(b.prefix))
	}
	if b.etcdOps == nil {
		b.etcdOps = scratch.Get().(*[maxOps]clientv3.Op)
	}
	ops := b.etcdOps[:0]
	for _, o := range b.ops {
		ops = append(ops, o.etcd(b.prefix, lease))
	}
	if len(b.released) > 0 {
		ops = append(ops, op{put, releasedKey, encode(b.released)}.etcd(b.prefix, 0))
	}
	return compares, ops
}
