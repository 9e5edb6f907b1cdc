package failover

import (
	"net/url"
	"strconv"
	"strings"
	"time"
)

// TallySize is how many successes a record gathers before they move to history in
// one put.
const TallySize = 8

// A Tally is a shard's latest scheduled successes, oldest first, short enough to
// ride in every write of its record. Its words are "@<node>", for the runs after
// it, and "<window>/<late>/<took>[/<attempt>/<gap>]". Windows and gaps are in
// milliseconds and the rest in microseconds. A gap lies before the run's window,
// where other runs failed. Times count back from the tally's end.
type Tally string

// tally adds a success, first moving a full tally into a note.
func (s *Shard) tally(rules *Rules, run *Note) {
	r := &s.record
	end := r.TallyEnd()
	if rules.tallyCount(s.index, r)%TallySize == 0 {
		s.noteTally(rules)
		r.Tally = ""
	}
	text := append(make([]byte, 0, 256), r.Tally...)
	if len(text) > 0 {
		text = append(text, ' ')
	}
	if len(text) == 0 || !s.tallied {
		text = append(append(append(text, '@'), url.PathEscape(s.node)...), ' ')
	}
	numbers := []int64{
		run.ScheduledAt.UnixMilli() - run.Since.UnixMilli(), run.Started.Sub(run.ScheduledAt).Microseconds(), run.Took.Microseconds(),
		int64(run.Attempts), run.Since.UnixMilli() - end.UnixMilli(),
	}
	if run.Attempts == 1 && end.Equal(run.Since) {
		numbers = numbers[:3]
	}
	for _, n := range numbers {
		text = append(strconv.AppendInt(text, n, 10), '/')
	}
	r.Tally, r.Tallied, r.Last, s.tallied = Tally(text[:len(text)-1]), time.Time{}, Attempt{}, true
	r.Successes++
	if r.Unsaved.IsZero() && r.mayBeIrregular(rules) && rules.Irregular(run.window()) {
		r.Unsaved = run.Since
	}
}

// tallyCount counts successes from a place of the shard's own, so that shards which
// began together do not all move their tallies in the same second.
func (r *Rules) tallyCount(shard int, record *Record) int {
	return record.Successes + (r.stagger+shard)%TallySize
}

// noteTally copies the tally into history.
func (s *Shard) noteTally(rules *Rules) {
	// A slow etcd makes runs fold, and must not get more writes for that.
	if s.lag.usual < slowWrite {
		s.saveIrregular(rules)
	}
	if r := &s.record; r.Tally != "" {
		s.notes = append(s.notes, rules.TallyNote(s.index, r))
	}
}

// TallyNote returns the entry of history for the tally in a shard's record.
func (r *Rules) TallyNote(shard int, record *Record) Note {
	return Note{
		Attempt: Attempt{Outcome: Succeeded}, Shard: shard, Shards: r.Spec.Shards, Generation: r.Generation,
		ScheduledAt: record.TallyEnd(), Tally: record.Tally, Seq: (r.tallyCount(shard, record) - 1) / TallySize,
	}
}

// TallyEnd returns the ScheduledAt of the last run in the record's tally.
func (r *Record) TallyEnd() time.Time {
	if r.Tallied.IsZero() {
		return r.Since
	}
	return r.Tallied
}

// breakTally comes before Since moves with no success.
func (r *Record) breakTally() {
	if r.Tally != "" {
		r.Tallied = r.TallyEnd()
	}
}

// Runs returns the tally's last runs, at most so many and newest first, as copies
// of a note whose ScheduledAt is the tally's end. It passes over words that it cannot read.
func (t Tally) Runs(end Note, most int) (runs []Note) {
	end.Outcome, end.Tally = Succeeded, ""
	named := 0
	for rest := string(t); rest != "" && named < most; {
		space := strings.LastIndexByte(rest, ' ')
		word := rest[space+1:]
		rest = rest[:max(space, 0)]
		if name, isName := strings.CutPrefix(word, "@"); isName {
			for node, _ := url.PathUnescape(name); named < len(runs); named++ {
				runs[named].Node = node
			}
		} else if n, ok := readRun(word, len(runs) < most); ok {
			run := end
			run.Since = time.UnixMilli(run.ScheduledAt.UnixMilli() - n[0]).UTC()
			run.Started = run.ScheduledAt.Add(time.Duration(n[1]) * time.Microsecond)
			run.Took, run.Attempts = time.Duration(n[2])*time.Microsecond, int(n[3])
			runs, end.ScheduledAt = append(runs, run), time.UnixMilli(run.Since.UnixMilli()-n[4]).UTC()
		}
	}
	return runs
}

func readRun(word string, wanted bool) (n [5]int64, ok bool) {
	n[3] = 1
	for i, more := 0, wanted; more && i < len(n); i++ {
		var digits string
		digits, word, more = strings.Cut(word, "/")
		var err error
		if n[i], err = strconv.ParseInt(digits, 10, 64); err != nil {
			return n, false
		}
		ok = i >= 2
	}
	return n, ok
}
