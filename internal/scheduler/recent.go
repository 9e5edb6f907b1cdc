package scheduler

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/job"
)

// MaxRecent is how many successes a record gathers before they move to history in
// one put.
const MaxRecent = 8

// RecentSuccesses is a shard's latest scheduled successes, oldest first, as text that is short enough to
// be part of every write of its record.
//
// A word "@<node>" names the node of the runs after it. A word "<window>/<late>/<took>[/<attempt>/<gap>]"
// is one run. Windows and gaps are in milliseconds, and the rest in microseconds. A gap lies before the
// run's window, where other runs failed. Times are found by counting back from the last run's ScheduledAt.
type RecentSuccesses string

// addRecent adds a success. If the list is full, it first moves that to history.
func (s *Shard) addRecent(parsed *jobstate.Parsed, run *HistoryEntry) {
	r := &s.record
	end := r.RecentEnd()
	if staggeredSuccesses(parsed, s.index, r)%MaxRecent == 0 {
		s.moveRecentToHistory(parsed)
		r.Recent = ""
	}
	text := append(make([]byte, 0, 256), r.Recent...)
	if len(text) > 0 {
		text = append(text, ' ')
	}
	if len(text) == 0 || !s.recentNamesNode {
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
	r.Recent, r.RecentUntil, r.Last, s.recentNamesNode = RecentSuccesses(text[:len(text)-1]), time.Time{}, Attempt{}, true
	r.Successes++
	if r.Unsaved.IsZero() && r.mayBeIrregular(parsed) && parsed.Irregular(run.window()) {
		r.Unsaved = run.Since
	}
}

// staggeredSuccesses counts successes from an offset that differs between shards, so that shards which
// began together do not all write to history in the same second.
func staggeredSuccesses(r *jobstate.Parsed, shard int, record *Record) int {
	return record.Successes + (int(r.Offset*MaxRecent)+shard)%MaxRecent
}

// moveRecentToHistory copies the recent successes into history.
func (s *Shard) moveRecentToHistory(parsed *jobstate.Parsed) {
	// A slow etcd causes irregular windows, and storing those would slow it further.
	if s.lag.usual < slowWrite {
		s.saveIrregular(parsed)
	}
	if r := &s.record; r.Recent != "" {
		s.history = append(s.history, RecentEntry(parsed, s.index, r))
	}
}

// RecentEntry returns the history entry for the recent successes in a shard's record.
func RecentEntry(r *jobstate.Parsed, shard int, record *Record) HistoryEntry {
	return HistoryEntry{
		Attempt: Attempt{Outcome: job.Succeeded}, Shard: shard, Shards: r.Spec.Shards, Generation: r.Generation,
		ScheduledAt: record.RecentEnd(), Recent: record.Recent, Seq: (staggeredSuccesses(r, shard, record) - 1) / MaxRecent,
	}
}

// RecentEnd returns the ScheduledAt of the last of the recent successes.
func (r *Record) RecentEnd() time.Time {
	if r.RecentUntil.IsZero() {
		return r.Since
	}
	return r.RecentUntil
}

// pinRecentEnd must be called before Since moves without a success, as the recent successes then no longer
// end at Since.
func (r *Record) pinRecentEnd() {
	if r.Recent != "" {
		r.RecentUntil = r.RecentEnd()
	}
}

// Runs returns up to most of the runs, newest first. Each is a copy of end, whose ScheduledAt must be that
// of the last run. It skips words that it cannot read.
func (t RecentSuccesses) Runs(end HistoryEntry, most int) (runs []HistoryEntry) {
	end.Outcome, end.Recent = job.Succeeded, ""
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
