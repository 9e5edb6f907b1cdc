package store

import (
	"sync"

	"github.com/rota/rota/internal/scheduler"
)

// sheets are those that a session writes.
type sheets struct {
	mu  sync.Mutex
	all map[sheetID]*sheet
}

type sheetID struct {
	job               string
	generation, block int64
}

// sheet is guarded by sheets.mu.
type sheet struct {
	id sheetID
	// held is what the stored sheet says of each shard, while that still counts.
	held map[int]packed
	// waiting are yet to be packed. While busy, one write is queued or in flight.
	waiting []*shardWrite
	busy    bool
}

func (w *shardWrite) sheetID() sheetID {
	return sheetID{w.shard.id.Job, w.shard.generation, int64(w.shard.id.Index / sheetShards)}
}

// gather queues a routine write with the others of its sheet.
func (s *Session) gather(w *shardWrite) {
	s.sheets.mu.Lock()
	defer s.sheets.mu.Unlock()
	sh := s.sheets.all[w.sheetID()]
	if sh == nil {
		sh = &sheet{id: w.sheetID()}
		set(&s.sheets.all, sh.id, sh)
	}
	sh.waiting = append(sh.waiting, w)
	s.tend(sh)
}

// void forgets a shard's entry, once its own key has been written.
func (s *Session) void(w *shardWrite) {
	s.sheets.mu.Lock()
	defer s.sheets.mu.Unlock()
	if sh := s.sheets.all[w.sheetID()]; sh != nil {
		delete(sh.held, w.shard.id.Index)
		s.tend(sh)
	}
}

// tend sends what waits, or forgets a sheet with nothing in it.
func (s *Session) tend(sh *sheet) {
	switch {
	case sh.busy:
	case len(sh.waiting) > 0:
		sh.busy = true
		f := &flush{session: s, sheet: sh}
		s.writes.push(0, &write{build: f.build, done: f.done})
	case len(sh.held) == 0:
		delete(s.sheets.all, sh.id)
	}
}

// flush is one change, with as many of a sheet's writes as wait when a lane takes it.
type flush struct {
	session *Session
	sheet   *sheet
	writes  []*shardWrite
	// entries is nil if the records go to their own keys after all.
	entries []packed
}

// take picks the writes. If they are worth a sheet, it returns the other entries,
// which must be written again.
func (f *flush) take() (others []packed, worth bool) {
	f.session.sheets.mu.Lock()
	defer f.session.sheets.mu.Unlock()
	const mostOps = maxOps - reserved - 1
	sh, n, ops := f.sheet, 0, 0
	worth = len(sh.waiting) >= max(minSheet, len(sh.held)/2)
	for ; n < len(sh.waiting) && sh.waiting[n].IfJob == sh.waiting[0].IfJob; n++ {
		if ops += len(sh.waiting[n].History); !worth {
			ops++
		}
		if ops > mostOps {
			break
		}
	}
	f.writes, sh.waiting = sh.waiting[:n:n], sh.waiting[n:]
	var fresh [sheetShards]bool
	for _, w := range f.writes {
		fresh[w.shard.id.Index%sheetShards] = true
	}
	for index, entry := range sh.held {
		if worth && !fresh[index%sheetShards] {
			others = append(others, entry)
		}
	}
	return others, worth
}

func (f *flush) build(int) change {
	others, worth := f.take()
	first := f.writes[0]
	c := change{guards: []guard{{jobKey(first.shard.id.Job), first.IfJob}}}
	if !worth {
		for _, w := range f.writes {
			c.ops = append(c.ops, w.change().ops...)
		}
		return c
	}
	size := 0
	for _, w := range f.writes {
		size += 64 + len(w.Record.Recent)
	}
	texts := make([]byte, 0, size)
	f.entries = make([]packed, len(f.writes), len(f.writes)+len(others))
	for i, w := range f.writes {
		from := len(texts)
		texts = pack(texts, w.shard.id.Index, w.shard.revision, w.Record)
		f.entries[i], c.ops = packed{packedWindow{w.Record.Since, w.Record.Next}, texts[from:]}, w.appendNotes(c.ops)
	}
	key := sheetKey(first.shard.id, first.shard.generation, f.session.id)
	c.ops = append(c.ops, op{put, key, encodeSheet(append(f.entries, others...))})
	return c
}

func (f *flush) done(_ int, revision int64, _ int) {
	s, sh := f.session, f.sheet
	s.sheets.mu.Lock()
	for i, w := range f.writes {
		switch index := w.shard.id.Index; {
		case revision == 0:
		case f.entries != nil:
			set(&sh.held, index, f.entries[i])
		default:
			delete(sh.held, index)
			w.shard.revision = revision
		}
	}
	sh.busy = false
	s.tend(sh)
	s.sheets.mu.Unlock()
	for _, w := range f.writes {
		w.done(revision, scheduler.JobChanged)
	}
}
