package simulation

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// history is one shard's stored successes in one generation.
type history struct {
	// successes are as their handlers saw them. History entries hold the first stored of them.
	successes []*attempt
	stored    int
	// slot is the Seq of the last entry stored, which began at success number from.
	slot, from int
}

// checkHistory holds the recent successes, entries and receipt of a write against what handlers saw.
func (c *checker) checkHistory(shard int, was *scheduler.Record, write *scheduler.Write) {
	r, h := &write.Record, &c.history[shard]
	var closed []scheduler.HistoryEntry
	if r.Successes != was.Successes {
		h.successes = append(h.successes, c.shards[shard].last)
		closed = r.Recent.Runs(scheduler.HistoryEntry{ScheduledAt: r.RecentEnd(), Shard: shard, Shards: c.etcd.job.parsed.Spec.Shards}, 1)
	}
	if r.Successes != len(h.successes) {
		c.failf("shard %d counts %d successes, and had %d", shard, r.Successes, len(h.successes))
		return
	}
	seqs := map[int]bool{}
	for _, entry := range write.History {
		switch {
		case entry.Recent != "" && seqs[entry.Seq]:
			c.failf("shard %d writes recent successes %d twice", shard, entry.Seq)
		case entry.Recent != "":
			c.totals.RecentEntries++
			from, to := c.checkRecent(h, entry)
			// It is the last one again, perhaps grown, or the next in the next slot.
			if again, next := from == h.from && entry.Seq == h.slot, from == h.stored && entry.Seq == h.slot+1; !again && !next {
				c.failf("shard %d writes recent successes %d out of turn", shard, entry.Seq)
			}
			seqs[entry.Seq], h.stored, h.slot, h.from = true, to, entry.Seq, from
		case entry.Outcome != job.Missed:
			closed = append(closed, entry)
		}
	}
	if r.Successes > 0 && (r.Recent != was.Recent || !r.RecentEnd().Equal(was.RecentEnd())) {
		c.checkRecent(h, scheduler.HistoryEntry{Recent: r.Recent, ScheduledAt: r.RecentEnd()})
	}
	switch unstored := r.Successes - h.stored; {
	case unstored > scheduler.MaxRecent:
		c.failf("shard %d keeps %d successes out of history", shard, unstored)
	case len(closed) > 1:
		c.failf("one write of shard %d closes %d runs, and has room for one receipt", shard, len(closed))
	case len(closed) == 1:
		c.checkClosed(shard, &closed[0], was, write.Receipt)
	case write.Receipt != nil:
		c.failf("shard %d writes a receipt, and closes no run", shard)
	}
}

// checkLastRecent checks that the leader's copy of an old shard's recent successes completes its history.
func (c *checker) checkLastRecent(shard int, r *scheduler.Record) {
	h := &c.history[shard]
	if r.Recent == "" {
		return
	}
	entry := scheduler.RecentEntry(c.etcd.job.parsed, shard, r)
	if from, to := c.checkRecent(h, entry); from != h.stored || to != len(h.successes) || h.stored > 0 && entry.Seq != h.slot+1 {
		c.failf("the resize loses successes of shard %d", shard)
	}
}

// checkRecent returns which successes the entry holds. It ends at the last, or the one before.
func (c *checker) checkRecent(h *history, recent scheduler.HistoryEntry) (from, to int) {
	runs := recent.Recent.Runs(recent, 2*scheduler.MaxRecent)
	if to = len(h.successes); !h.successes[to-1].describedBy(&runs[0]) {
		to--
	}
	from = max(0, to-len(runs))
	want := h.successes[from:to]
	slices.Reverse(runs)
	if !slices.EqualFunc(want, runs, func(a *attempt, run scheduler.HistoryEntry) bool { return a.describedBy(&run) }) {
		c.failf("the list %q, which ends at %v, is not what the handlers saw", recent.Recent, recent.ScheduledAt)
	}
	return from, to
}

func (a *attempt) describedBy(run *scheduler.HistoryEntry) bool {
	return a != nil && a.returned && (a.err == nil) == (run.Outcome == job.Succeeded) &&
		run.Since.Equal(a.Since) && run.ScheduledAt.Equal(a.ScheduledAt) && run.Node == a.node.id() && run.Attempts == a.Attempt &&
		run.Started.Equal(a.began.Truncate(time.Microsecond)) && (run.Took-max(0, a.ended.Sub(a.began))).Abs() < time.Microsecond
}

func (c *checker) checkClosed(shard int, run *scheduler.HistoryEntry, was *scheduler.Record, receipt *scheduler.Receipt) {
	last, wanted := c.shards[shard].last, c.followed
	if run.Cause != job.Scheduled {
		requested := c.requested[shard]
		if len(requested) == 0 || requested[0].request != run.Request || requested[0].want.shard != run.Shard || requested[0].want.shards != run.Shards ||
			!requested[0].want.at.Equal(run.ScheduledAt) || !requested[0].want.since.Equal(run.Since) {
			c.failf("shard %d closes a run that is not the next that it owes: %s", shard, mustJSON(run))
			return
		}
		last, wanted, c.requested[shard] = requested[0].last, wanted && !requested[0].partial, requested[1:]
	}
	// A run that a command or a crash has closed may have had no handler at the time.
	byHandler := run.Outcome == job.Succeeded || run.Outcome == job.Failed && !run.Started.IsZero()
	if byHandler && !last.describedBy(run) {
		c.failf("shard %d's history is not what the handler saw: %s", shard, mustJSON(run))
		return
	}

	var result *failover.Bytes
	if run.Outcome == job.Succeeded && c.followed {
		result = last.result
	}
	switch queues := strings.Fields(was.Queues); {
	case receipt == nil && (wanted || len(queues) > 0):
		c.failf("shard %d closes a run with no receipt: %s", shard, mustJSON(run))
	case receipt == nil:
	case receipt.Unwanted == wanted || receipt.Failed == (run.Outcome == job.Succeeded) || !reflect.DeepEqual(receipt.Result, result),
		receipt.Shard != run.Shard || receipt.Shards != run.Shards || !receipt.Fire.Equal(run.ScheduledAt) || !receipt.Since.Equal(run.Since),
		slices.ContainsFunc(queues, func(queue string) bool { return !slices.Contains(receipt.Queues, queue) }):
		c.failf("the receipt %+v is not that of %s", *receipt, mustJSON(run))
	default:
		c.totals.Receipts++
	}
}
