package store

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/scheduler"
)

// A put costs etcd far more than its bytes do. So when many of a node's shards of one
// job end a run together, their records go into one key, a sheet, in place of their own.
//
// An entry of a sheet names the revision that the shard's own key had, and counts only
// while that key still has it. Every other write, an acquire included, goes to the own
// key, and so voids the entry with no further step. A sheet is written only by its node,
// under the same guards as a record, and whoever takes a shard from that node compares it.
const (
	// sheetShards is how many consecutive shards can share a sheet.
	sheetShards = 256
	// minSheet is the fewest records that are worth one.
	minSheet = 8
	// sheetMark starts a sheet's name, and sorts before the records.
	sheetMark = "+"
)

func sheetKey(id ShardID, generation int64, node string) string {
	return generationDir(id.Job, generation) + sheetName(node, id.Index)
}

func sheetName(node string, shard int) string {
	return sheetMark + node + "." + strconv.Itoa(shard/sheetShards)
}

// sheetOf returns the key of the sheet that may hold a newer record than an own key's.
func sheetOf(key string, own *StoredShard) string {
	return key[:strings.LastIndexByte(key, '/')+1] + sheetName(own.Owner, own.Index)
}

// sheetEntry is a record without what its own key says: its owner and token. Its state
// is ready. With no window, it has that of the entry before.
type sheetEntry struct {
	Shard int   `json:"shard"`
	Over  int64 `json:"over"`
	scheduler.Record
}

// packedWindow is what most entries have in common.
type packedWindow struct{ since, next time.Time }

// packed is an entry, as JSON but for its window.
type packed struct {
	packedWindow
	text []byte
}

func pack(data []byte, shard int, over int64, record scheduler.Record) []byte {
	record.Owner, record.Token, record.State, record.Since, record.Next = "", 0, "", time.Time{}, time.Time{}
	data = strconv.AppendInt(append(data, `"shard":`...), int64(shard), 10)
	data = strconv.AppendInt(append(data, `,"over":`...), over, 10)
	brace := len(data)
	if data = record.AppendJSON(data); len(data) == brace+len("{}") {
		return append(data[:brace], '}')
	}
	data[brace] = ','
	return data
}

func encodeSheet(entries []packed) []byte {
	size := 128
	for _, e := range entries {
		size += 2 + len(e.text)
	}
	data, last := make([]byte, 0, size), packedWindow{}
	for _, e := range entries {
		if data = append(data, ','); e.packedWindow == last {
			data = append(data, '{')
		} else {
			data = (&scheduler.Record{Since: e.since, Pending: scheduler.Pending{Next: e.next}}).AppendJSON(data)
			data[len(data)-1], last = ',', e.packedWindow
		}
		data = append(data, e.text...)
	}
	data[0] = '['
	return append(data, ']')
}

// overlay makes a directory's keys, which come in order, into records.
type overlay struct {
	// entries is by own key and the revision that it must have.
	entries map[guard]*scheduler.Record
	// bad holds the corrupt sheets by key.
	bad map[string]error
}

// sheet takes a key if it is a sheet's.
func (o *overlay) sheet(key string, e Entry) bool {
	dir := key[:strings.LastIndexByte(key, '/')+1]
	isSheet := strings.HasPrefix(key[len(dir):], sheetMark)
	if !isSheet || !e.Exists() {
		return isSheet
	}
	entries, err := decode[[]sheetEntry](key, e)
	sound := len(entries) > 0
	for i := range entries {
		entry := &entries[i]
		if entry.Next.IsZero() && i > 0 {
			entry.Since, entry.Next = entries[i-1].Since, entries[i-1].Next
		}
		sound = sound && entry.Over > 0 && !entry.Since.IsZero() && !entry.Next.IsZero()
		set(&o.entries, guard{dir + strconv.Itoa(entry.Shard), entry.Over}, &entry.Record)
	}
	if err == nil && !sound {
		err = fmt.Errorf("%w: %s: it does not say where its shards stand", ErrCorrupt, key)
	}
	if err != nil {
		set(&o.bad, key, err)
	}
	return true
}

// record returns a shard as it now stands, given its own key.
func (o *overlay) record(key string, e Entry) StoredShard {
	stored := storedShard(key, e)
	if newer, ok := o.entries[guard{key, e.Revision}]; ok {
		owner, token := stored.Owner, stored.Token
		stored.Record = *newer
		stored.Owner, stored.Token, stored.State = owner, token, scheduler.Ready
	}
	if len(o.bad) > 0 && stored.Err == nil {
		stored.Err = o.bad[sheetOf(key, &stored)]
	}
	return stored
}
