package store

import (
	"hash/crc32"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

// Shard is a session's handle on one shard's record. It must have at most one read or
// write in flight.
type Shard struct {
	session    *Session
	id         ShardID
	generation int64
	// revision is that of its own key, once the session has written that.
	// job is the job's as of that write, and writes counts all of them.
	revision, job int64
	writes        int
	// sheet is the former owner's as last read, for a job that has sheets.
	sheet guard
	wide  bool
}

// wideJob is the fewest shards with which a job has sheets.
const wideJob = 2 * minSheet

// Shard returns a handle on a shard of a generation that has so many.
func (s *Session) Shard(id ShardID, generation int64, shards int) *Shard {
	return &Shard{session: s, id: id, generation: generation, wide: shards >= wideJob}
}

// Load reads the record. That of another live node may be out of date, and cannot
// then be acquired.
func (h *Shard) Load(alive func(node string) bool, done func(StoredShard)) {
	s, key := h.session, shardKey(h.id, h.generation)
	s.reads.push(0, pendingRead{key, func(own Entry, _ *overlay) {
		stored := storedShard(key, own)
		if h.sheet = (guard{}); h.wide && stored.Owner != "" {
			h.sheet.key = sheetKey(h.id, h.generation, stored.Owner)
		}
		if h.sheet.key == "" || stored.Owner != s.id && alive(stored.Owner) {
			done(stored)
			return
		}
		s.reads.push(0, pendingRead{h.sheet.key, func(sheet Entry, sheets *overlay) {
			h.sheet.revision = sheet.Revision
			done(sheets.record(key, own))
		}})
	}})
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
	sw := &shardWrite{w, h, done}
	// The own key is written now and then, and after any change of the job. That heals
	// one that an operator has replaced, which has voided the entries.
	const healEvery = 64
	if h.writes++; h.wide && w.Routine() && w.IfJob == h.job && (h.writes+h.id.Index)%healEvery != 0 {
		h.session.gather(sw)
		return
	}
	if len(w.Windows) > 0 {
		sw.storeWithWindows()
		return
	}
	h.session.writes.push(0, &write{build: func(int) change { return sw.change() }, done: sw.settle})
}

func (w *shardWrite) settle(_ int, revision int64, broken int) {
	if revision == 0 {
		// A write that is too large has no broken guard. It waits for the job to change too.
		why := scheduler.JobChanged
		w.conditions(func(_ guard, refusal scheduler.Refusal) {
			if broken--; broken == -1 {
				why = refusal
			}
		})
		w.done(0, why)
		return
	}
	if w.shard.revision, w.shard.job = revision, w.IfJob; w.shard.wide {
		w.shard.session.void(w)
	}
	w.done(revision, 0)
}

// conditions calls each with the write's guards, and what it means if they do not hold.
func (w *shardWrite) conditions(each func(guard, scheduler.Refusal)) {
	h := w.shard
	each(guard{jobKey(h.id.Job), w.IfJob}, scheduler.JobChanged)
	if w.IfCommand != 0 {
		each(guard{orderKey(h.id), w.IfCommand}, scheduler.CommandChanged)
	}
	if !w.Acquire {
		return
	}
	each(guard{shardKey(h.id, h.generation), w.IfRevision}, scheduler.RecordChanged)
	if w.IfGone != "" {
		each(guard{key: nodesDir + w.IfGone}, scheduler.OwnerAlive)
	}
	if h.sheet.key != "" {
		each(h.sheet, scheduler.RecordChanged)
	}
}

func (w *shardWrite) change() change {
	h := w.shard
	record := w.Record.AppendJSON(make([]byte, 0, 176+len(w.Record.Recent)))
	c := change{ops: w.appendNotes([]op{{put, shardKey(h.id, h.generation), record}})}
	w.conditions(func(g guard, _ scheduler.Refusal) { c.guards = append(c.guards, g) })
	if w.IfCommand != 0 {
		c.ops = append(c.ops, op{kind: remove, key: orderKey(h.id)})
	}
	if w.Receipt != nil {
		c.ops = append(c.ops, receiptOps(h.id.Job, w.Receipt)...)
	}
	if w.Record.Owner == "" {
		c.released = &h.id
	}
	return c
}

func (w *shardWrite) appendNotes(ops []op) []op {
	for i := range w.History {
		ops = append(ops, op{put, noteKey(w.shard.id, &w.History[i]), encode(&w.History[i])})
	}
	return ops
}

// MirrorShard shows operators this node's record of a broadcast job, with notes for
// history. It stores nothing if the job has changed, and calls done either way.
func (s *Session) MirrorShard(job string, rules *jobstate.Parsed, record scheduler.Record, notes []scheduler.HistoryEntry, done func()) {
	id := ShardID{Job: job}
	c := change{guards: []guard{{jobKey(job), rules.Revision}}}
	if record.Owner == "" {
		c.released = &id
	} else {
		record.Owner = s.id
	}
	c.ops = append(c.ops, op{putLeased, generationDir(job, rules.Generation) + "@" + s.id, encode(&record)})
	// All nodes share the rings, so each starts at a place of its own.
	for _, note := range notes {
		note.Seq += int(crc32.ChecksumIEEE([]byte(s.id)) % NotesKept)
		c.ops = append(c.ops, op{put, noteKey(id, &note), encode(note)})
	}
	s.writes.push(0, &write{change: c, done: func(int, int64, int) { done() }})
}
