package store

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// A put costs etcd far more than its bytes do. So when many of a node's shards of one job
// end a run together, their records are packed into one key, a pack, instead of their own keys.
//
// A packed record names the revision that the shard's own key had, and counts only while that
// key still has it. Every other write, an acquire included, goes to the own key, and so supersedes
// the packed record with no further step. Only its node writes a pack, under the same conditions
// as a record. Whoever takes a shard from that node requires the pack to be unchanged.
const (
	// packShards is how many consecutive shards can share a pack.
	packShards = 256
	// minPacked is the fewest records that are worth a pack, and minPackedJob the fewest shards of a job that has packs.
	minPacked    = 8
	minPackedJob = 2 * minPacked
	// packMark starts a pack's name, and sorts before the shards' own keys.
	packMark = "+"
)

func packKey(id ShardID, generation int64, node string) string {
	return generationDir(shardsDir, id.Job, generation) + packName(node, id.Index)
}

func packName(node string, shard int) string {
	return packMark + node + "." + strconv.Itoa(shard/packShards)
}

// packOf returns the key of the pack that may hold a newer record than a shard's own key does.
func packOf(key string, own *StoredShard) string {
	return key[:strings.LastIndexByte(key, '/')+1] + packName(own.Owner, own.Index)
}

// packEntry is a record as a pack stores it. It lacks the owner and token, which the own key has,
// and its state, which is ready. If it has no window, it has that of the entry before.
type packEntry struct {
	Shard int   `json:"shard"`
	Over  int64 `json:"over"`
	scheduler.Record
}

// span is a record's window, which most entries of a pack have in common.
type span struct{ since, next time.Time }

// packedRecord is an entry as JSON, without its window and its opening brace.
type packedRecord struct {
	span
	text []byte
}

// appendPacked appends the text of a packedRecord.
func appendPacked(data []byte, shard int, over int64, record scheduler.Record) []byte {
	record.Owner, record.Token, record.State, record.Since, record.Next = "", 0, "", time.Time{}, time.Time{}
	data = strconv.AppendInt(append(data, `"shard":`...), int64(shard), 10)
	data = strconv.AppendInt(append(data, `,"over":`...), over, 10)
	brace := len(data)
	data = record.AppendJSON(data)
	if len(data) == brace+len("{}") {
		return append(data[:brace], '}')
	}
	data[brace] = ','
	return data
}

func encodePack(records []packedRecord) []byte {
	size := 128
	for _, r := range records {
		size += 2 + len(r.text)
	}
	data, last := make([]byte, 0, size), span{}
	for _, r := range records {
		data = append(data, ',')
		if r.span == last {
			data = append(data, '{')
		} else {
			data = (&scheduler.Record{Since: r.since, Pending: scheduler.Pending{Next: r.next}}).AppendJSON(data)
			data[len(data)-1], last = ',', r.span
		}
		data = append(data, r.text...)
	}
	data[0] = '['
	return append(data, ']')
}

// unpacker makes records of a directory's keys. It must get the packs first, which is how they sort.
type unpacker struct {
	// records is by own key and the revision that it must have.
	records map[registry.Condition]*scheduler.Record
	// corrupt holds the errors of packs, by key.
	corrupt map[string]error
}

// addPack takes a key if it is a pack's, and reports whether it is.
func (u *unpacker) addPack(key string, e Entry) bool {
	dir := key[:strings.LastIndexByte(key, '/')+1]
	isPack := strings.HasPrefix(key[len(dir):], packMark)
	if !isPack || !e.Exists() {
		return isPack
	}
	entries, err := decode[[]packEntry](key, e)
	valid := len(entries) > 0
	for i := range entries {
		entry := &entries[i]
		if entry.Next.IsZero() && i > 0 {
			entry.Since, entry.Next = entries[i-1].Since, entries[i-1].Next
		}
		valid = valid && entry.Over > 0 && !entry.Since.IsZero() && !entry.Next.IsZero()
		set(&u.records, registry.At(dir+strconv.Itoa(entry.Shard), entry.Over), &entry.Record)
	}
	if err == nil && !valid {
		err = fmt.Errorf("%w: %s: a packed record has no window or no revision", ErrCorrupt, key)
	}
	if err != nil {
		set(&u.corrupt, key, err)
	}
	return true
}

// record returns a shard's latest record, given its own key.
func (u *unpacker) record(key string, e Entry) StoredShard {
	stored := storedShard(key, e)
	if newer, ok := u.records[registry.At(key, e.Revision)]; ok {
		owner, token := stored.Owner, stored.Token
		stored.Record = *newer
		stored.Owner, stored.Token, stored.State = owner, token, scheduler.Ready
	}
	if len(u.corrupt) > 0 && stored.Err == nil {
		stored.Err = u.corrupt[packOf(key, &stored)]
	}
	return stored
}

// packReader lets the shards that read one pack at the same time decode it only once.
type packReader struct {
	// reads counts those in flight. It is guarded by Records.mu.
	reads int

	mu       sync.Mutex
	revision int64
	decoded  *unpacker
}

// readPack reads a pack, which may be absent. done must not change what it gets.
func (r *Records) readPack(key string, done func(revision int64, pack *unpacker)) {
	r.mu.Lock()
	reader := r.readers[key]
	if reader == nil {
		reader = &packReader{decoded: &unpacker{}}
		set(&r.readers, key, reader)
	}
	reader.reads++
	r.mu.Unlock()
	r.transport.Read(key, func(e Entry) {
		r.mu.Lock()
		reader.reads--
		if reader.reads == 0 {
			delete(r.readers, key)
		}
		r.mu.Unlock()
		done(e.Revision, reader.decode(key, e))
	})
}

func (p *packReader) decode(key string, e Entry) *unpacker {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.revision != e.Revision {
		p.revision, p.decoded = e.Revision, &unpacker{}
		p.decoded.addPack(key, e)
	}
	return p.decoded
}
