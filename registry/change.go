package registry

import (
	clientv3 "go.etcd.io/etcd/client/v3"
)

// SignalKey holds the signals of the latest batch that had any, as a JSON array. A watcher
// thus learns of those changes without watching their keys.
const SignalKey = "released"

// Change is operations that are made atomically, if all of its conditions hold.
type Change struct {
	If   []Condition
	Then []Op
	// Signal, if set, is a JSON value to list in SignalKey.
	Signal []byte
	// ReplacedKey, if set, is a key whose present value has ReplacedBytes. They are for the Meter.
	ReplacedKey   string
	ReplacedBytes int
}

// etcd returns the change as a transaction of its own.
func (c *Change) etcd(prefix string, lease clientv3.LeaseID) ([]clientv3.Cmp, []clientv3.Op) {
	b := newBatch(prefix)
	b.add(c)
	return b.etcd(lease)
}

// Condition requires a key's last write to have a revision; 0 means that the key is absent.
type Condition struct {
	Key      string
	Revision int64
}

// At requires a key to be at a revision.
func At(key string, revision int64) Condition { return Condition{key, revision} }

// Absent requires a key not to exist.
func Absent(key string) Condition { return Condition{Key: key} }

func (c Condition) etcd(prefix string) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(prefix+c.Key), "=", c.Revision)
}

// Op is one write of a Change.
type Op struct {
	Kind  OpKind
	Key   string
	Value []byte
}

// OpKind says what an Op does.
type OpKind uint8

// The kinds of Op. Each has a function that makes one.
const (
	OpPut OpKind = iota
	OpPutLeased
	OpDelete
	OpDeleteDir
)

// Put stores a value.
func Put(key string, value []byte) Op { return Op{OpPut, key, value} }

// PutLeased stores a value that is deleted when the session's lease ends.
func PutLeased(key string, value []byte) Op { return Op{OpPutLeased, key, value} }

// Delete deletes a key.
func Delete(key string) Op { return Op{Kind: OpDelete, Key: key} }

// DeleteDir deletes all keys that start with dir.
func DeleteDir(dir string) Op { return Op{Kind: OpDeleteDir, Key: dir} }

// Deletes reports whether the operation deletes one key or many.
func (o Op) Deletes() bool { return o.Kind == OpDelete || o.Kind == OpDeleteDir }

// Copying these saves the allocations that making an operation takes.
var blankPut, blankDelete, blankGet = clientv3.OpPut("", ""), clientv3.OpDelete(""), clientv3.OpGet("")

func joinKey(prefix, key string) []byte {
	return append(append(make([]byte, 0, len(prefix)+len(key)), prefix...), key...)
}

func (o Op) etcd(prefix string, lease clientv3.LeaseID) clientv3.Op {
	etcd := blankPut
	switch o.Kind {
	case OpPutLeased:
		etcd = clientv3.OpPut("", "", clientv3.WithLease(lease))
	case OpDelete:
		etcd = blankDelete
	case OpDeleteDir:
		return clientv3.OpDelete(prefix+o.Key, clientv3.WithPrefix())
	}
	etcd.WithKeyBytes(joinKey(prefix, o.Key))
	etcd.WithValueBytes(o.Value)
	return etcd
}
