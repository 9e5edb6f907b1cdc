package store

import (
	"sync"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// Transport is what Records needs of a registry.Session. It must not call back before the call has returned.
type Transport interface {
	ID() string
	TokenBase() int64
	Read(key string, done func(Entry))
	ReadAll(keys []string, done func([]Entry))
	Submit(registry.Write)
}

// Records reads and writes the records of one node's shards. It starts no goroutine and reads no clock.
type Records struct {
	transport Transport

	mu sync.Mutex
	// writers has the node's own packs, and readers those that it is reading.
	writers map[packID]*packWriter
	readers map[string]*packReader
}

// NewRecords does no I/O.
func NewRecords(transport Transport) *Records { return &Records{transport: transport} }

// Shard is a handle on one shard's record. It must have at most one read or write in flight.
type Shard struct {
	records    *Records
	id         ShardID
	generation int64
	// revision is that of its own key, once this node has written that.
	// jobRevision is the job's as of that write, and writes counts all writes.
	revision, jobRevision int64
	writes                int
	// packs means that the job has enough shards to pack their records.
	// formerPack is then the former owner's pack, as last read.
	formerPack registry.Condition
	packs      bool
}

// Shard returns a handle on one of a generation's shards.
func (r *Records) Shard(id ShardID, generation int64, shards int) *Shard {
	return &Shard{records: r, id: id, generation: generation, packs: shards >= minPackedJob}
}

// TokenBase is registry.Session.TokenBase.
func (h *Shard) TokenBase() int64 { return h.records.transport.TokenBase() }

// Load reads the record. That of another live node may be out of date, and cannot
// then be acquired.
func (h *Shard) Load(alive func(node string) bool, done func(StoredShard)) {
	transport, key := h.records.transport, shardKey(h.id, h.generation)
	transport.Read(key, func(own Entry) {
		stored := storedShard(key, own)
		h.formerPack = registry.Condition{}
		if h.packs && stored.Owner != "" {
			h.formerPack.Key = packKey(h.id, h.generation, stored.Owner)
		}
		if h.formerPack.Key == "" || stored.Owner != transport.ID() && alive(stored.Owner) {
			done(stored)
			return
		}
		h.records.readPack(h.formerPack.Key, func(revision int64, pack *unpacker) {
			h.formerPack.Revision = revision
			done(pack.record(key, own))
		})
	})
}

// shardWrite is a write on its way.
type shardWrite struct {
	*scheduler.Write
	shard *Shard
	done  func(revision int64, why scheduler.Refusal)
}

// Store applies w. done gets the revision at which it landed, or 0 and the reason
// why it never will.
func (h *Shard) Store(w *scheduler.Write, done func(revision int64, why scheduler.Refusal)) {
	// The shard's own key is written now and then, and after any change of the job. An operator
	// may have replaced that key, and packed records would not count until it is written again.
	const ownKeyEvery = 64
	h.writes++
	write := shardWrite{w, h, done}
	switch {
	case h.packs && w.Routine() && w.IfJob == h.jobRevision && (h.writes+h.id.Index)%ownKeyEvery != 0:
		h.records.pack(write)
	case len(w.Windows) > 0:
		write.storeWithWindows()
	default:
		h.records.transport.Submit(&ownKeyWrite{shardWrite: write})
	}
}

// ownKeyWrite is a registry.Write to a shard's own key.
type ownKeyWrite struct {
	shardWrite
	// A routine write's change fits these, and so needs no allocation of its own.
	condition [1]registry.Condition
	op        [1]registry.Op
}

func (w *ownKeyWrite) Build() registry.Change {
	c := registry.Change{If: w.condition[:0], Then: w.appendOps(w.op[:0])}
	w.conditions(func(condition registry.Condition, _ scheduler.Refusal) { c.If = append(c.If, condition) })
	if w.Record.Owner == "" {
		c.Signal = encode(w.shard.id)
	}
	return c
}

func (w *ownKeyWrite) Done(result registry.Result) {
	h := w.shard
	if result.Revision != 0 {
		h.revision, h.jobRevision = result.Revision, w.IfJob
		if h.packs {
			h.records.forgetPacked(h)
		}
		w.done(result.Revision, 0)
		return
	}
	// A write that is too large failed no condition. It too waits for the job to change.
	why, i := scheduler.JobChanged, 0
	w.conditions(func(_ registry.Condition, refusal scheduler.Refusal) {
		if i == result.Failed && !result.TooLarge {
			why = refusal
		}
		i++
	})
	w.done(0, why)
}

// conditions calls each with the write's conditions, and what it means if one does not hold.
func (w shardWrite) conditions(each func(registry.Condition, scheduler.Refusal)) {
	h := w.shard
	each(registry.At(JobKey(h.id.Job), w.IfJob), scheduler.JobChanged)
	if w.IfCommand != 0 {
		each(registry.At(CommandKey(h.id), w.IfCommand), scheduler.CommandChanged)
	}
	if !w.Acquire {
		return
	}
	each(registry.At(shardKey(h.id, h.generation), w.IfRevision), scheduler.RecordChanged)
	if w.IfGone != "" {
		each(registry.Absent(NodeKey(w.IfGone)), scheduler.OwnerAlive)
	}
	if h.formerPack.Key != "" {
		each(h.formerPack, scheduler.RecordChanged)
	}
}

// appendOps appends the put of the shard's own key, and all that is written with it but open windows.
func (w shardWrite) appendOps(ops []registry.Op) []registry.Op {
	h := w.shard
	record := w.Record.AppendJSON(make([]byte, 0, 176+len(w.Record.Recent)))
	ops = w.appendHistory(append(ops, registry.Put(shardKey(h.id, h.generation), record)))
	if w.IfCommand != 0 {
		ops = append(ops, registry.Delete(CommandKey(h.id)))
	}
	if w.Receipt != nil {
		ops = append(ops, receiptOps(h.id.Job, w.Receipt)...)
	}
	return ops
}

func (w shardWrite) appendHistory(ops []registry.Op) []registry.Op {
	for i := range w.History {
		ops = append(ops, put(historyKey(w.shard.id, &w.History[i]), &w.History[i]))
	}
	return ops
}

// storeWithWindows stores the write together with its changes to open windows. Operators and
// the leader change those too, so it reads them first, and again if they have changed since.
func (w shardWrite) storeWithWindows() {
	transport := w.shard.records.transport
	ids, keys := changedKeys(w.shard.id.Job, w.Windows)
	transport.ReadAll(keys, func(entries []Entry) {
		transport.Submit(&windowsWrite{ownKeyWrite: ownKeyWrite{shardWrite: w}, ids: ids, entries: entries})
	})
}

// windowsWrite is an ownKeyWrite that also changes the records of open windows that were read for it.
type windowsWrite struct {
	ownKeyWrite
	ids     []WindowsID
	entries []Entry
	// ownConditions counts the conditions that come before those on the windows.
	ownConditions int
}

func (w *windowsWrite) Build() registry.Change {
	own := w.ownKeyWrite.Build()
	w.ownConditions = len(own.If)
	return Edit{change: own}.And(applyChanges(w.ids, w.entries, w.Windows)).change
}

func (w *windowsWrite) Done(result registry.Result) {
	if result.Revision == 0 && !result.TooLarge && result.Failed >= w.ownConditions {
		w.storeWithWindows()
	} else {
		w.ownKeyWrite.Done(result)
	}
}
