package store

import (
	"slices"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// packID names one of a node's packs.
type packID struct {
	job               string
	generation, block int64
}

func (h *Shard) packID() packID {
	return packID{h.id.Job, h.generation, int64(h.id.Index / packShards)}
}

// packWriter collects the routine writes of one pack's shards. It is a registry.Write, whose
// change has as many of them as are waiting when its turn comes.
type packWriter struct {
	records *Records
	id      packID

	// These are guarded by records.mu. stored is what the pack in etcd says of each shard, unless
	// that has been superseded. While busy, the writer is queued or in flight.
	stored  map[int]packedRecord
	waiting []shardWrite
	busy    bool

	// sent are the writes in flight. packed has a record for each, or is nil if they go to their own keys.
	sent   []shardWrite
	packed []packedRecord
}

// pack queues a routine write with the others of its pack.
func (r *Records) pack(w shardWrite) {
	id := w.shard.packID()
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.writers[id]
	if p == nil {
		p = &packWriter{records: r, id: id}
		set(&r.writers, id, p)
	}
	p.waiting = append(p.waiting, w)
	p.submitOrDrop()
}

// forgetPacked drops a shard's packed record, which a write of its own key has superseded.
func (r *Records) forgetPacked(h *Shard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.writers[h.packID()]; p != nil {
		delete(p.stored, h.id.Index)
		p.submitOrDrop()
	}
}

// submitOrDrop submits the writer if writes are waiting, and drops it once it holds nothing.
func (p *packWriter) submitOrDrop() {
	switch {
	case p.busy:
	case len(p.waiting) > 0:
		p.busy = true
		p.records.transport.Submit(p)
	case len(p.stored) == 0:
		delete(p.records.writers, p.id)
	}
}

// take moves the writes that fit one change from waiting to sent. If they are enough to be worth
// a pack, it also returns the pack's other records, which must be written again.
func (p *packWriter) take() (others []packedRecord, worthPacking bool) {
	p.records.mu.Lock()
	defer p.records.mu.Unlock()
	worthPacking = len(p.waiting) >= max(minPacked, len(p.stored)/2)
	var taken [packShards]bool
	n := 0
	for ops := 0; n < len(p.waiting) && p.waiting[n].IfJob == p.waiting[0].IfJob; n++ {
		ops += len(p.waiting[n].History)
		if !worthPacking {
			ops++
		}
		if ops >= registry.MaxChangeOps { // The pack itself is one more.
			break
		}
		taken[p.waiting[n].shard.id.Index%packShards] = true
	}
	p.sent, p.waiting = p.waiting[:n:n], p.waiting[n:]
	if len(p.waiting) == 0 {
		p.waiting = nil // Its array would keep the finished writes in memory.
	}
	if !worthPacking {
		return nil, false
	}
	for index, record := range p.stored {
		if !taken[index%packShards] {
			others = append(others, record)
		}
	}
	return others, true
}

func (p *packWriter) Build() registry.Change {
	others, worthPacking := p.take()
	c := registry.Change{If: []registry.Condition{registry.At(JobKey(p.id.job), p.sent[0].IfJob)}}
	if !worthPacking {
		for _, w := range p.sent {
			c.Then = w.appendOps(c.Then)
		}
		return c
	}
	size, ops := 0, 1
	for _, w := range p.sent {
		size, ops = size+64+len(w.Record.Recent), ops+len(w.History)
	}
	texts := make([]byte, 0, size)
	c.Then, p.packed = slices.Grow(c.Then, ops), make([]packedRecord, len(p.sent), len(p.sent)+len(others))
	for i, w := range p.sent {
		from := len(texts)
		texts = appendPacked(texts, w.shard.id.Index, w.shard.revision, w.Record)
		p.packed[i], c.Then = packedRecord{span{w.Record.Since, w.Record.Next}, texts[from:]}, w.appendHistory(c.Then)
	}
	key := packKey(p.sent[0].shard.id, p.id.generation, p.records.transport.ID())
	c.Then = append(c.Then, registry.Put(key, encodePack(append(p.packed, others...))))
	return c
}

func (p *packWriter) Done(result registry.Result) {
	sent, packed := p.sent, p.packed
	p.sent, p.packed = nil, nil
	p.records.mu.Lock()
	for i, w := range sent {
		switch index := w.shard.id.Index; {
		case result.Revision == 0:
		case packed != nil:
			set(&p.stored, index, packed[i])
		default:
			delete(p.stored, index)
			w.shard.revision = result.Revision
		}
	}
	p.busy = false
	p.submitOrDrop()
	p.records.mu.Unlock()
	for _, w := range sent {
		w.done(result.Revision, scheduler.JobChanged)
	}
}
