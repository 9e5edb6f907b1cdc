package scheduler_test

import (
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// history is one shard's stored successes in one generation.
type history struct {
	// successes are as their handlers saw them. Tally notes hold the first noted.
	successes []*attempt
	noted     int
	// slot is the Seq of the last tally noted, which began at success number from.
	slot, from int
}

// checkHistory holds the tallies, notes and receipt of a write against what handlers saw.
func (l *ledger) checkHistory(shard int, was *scheduler.Record, write *scheduler.Write) {
	r, h := &write.Record, &l.history[shard]
	var closed []scheduler.HistoryEntry
	if r.Successes != was.Successes {
		h.successes = append(h.successes, l.shards[shard].last)
		closed = r.Recent.Runs(scheduler.HistoryEntry{ScheduledAt: r.RecentEnd(), Shard: shard, Shards: l.etcd.job.rules.Spec.Shards}, 1)
	}
	if r.Successes != len(h.successes) {
		l.failf("shard %d counts %d successes, and had %d", shard, r.Successes, len(h.successes))
		return
	}
	seqs := map[int]bool{}
	for _, note := range write.History {
		switch {
		case note.Recent != "" && seqs[note.Seq]:
			l.failf("shard %d writes tally %d twice", shard, note.Seq)
		case note.Recent != "":
			l.totals.Tallies++
			from, to := l.checkTally(h, note)
			// It is the last one again, perhaps grown, or the next in the next slot.
			if again, next := from == h.from && note.Seq == h.slot, from == h.noted && note.Seq == h.slot+1; !again && !next {
				l.failf("shard %d writes tally %d out of turn", shard, note.Seq)
			}
			seqs[note.Seq], h.noted, h.slot, h.from = true, to, note.Seq, from
		case note.Outcome != job.Missed:
			closed = append(closed, note)
		}
	}
	if r.Successes > 0 && (r.Recent != was.Recent || !r.RecentEnd().Equal(was.RecentEnd())) {
		l.checkTally(h, scheduler.HistoryEntry{Recent: r.Recent, ScheduledAt: r.RecentEnd()})
	}
	switch unnoted := r.Successes - h.noted; {
	case unnoted > scheduler.MaxRecent:
		l.failf("shard %d keeps %d successes out of history", shard, unnoted)
	case len(closed) > 1:
		l.failf("one write of shard %d closes %d runs, and has room for one receipt", shard, len(closed))
	case len(closed) == 1:
		l.checkClosed(shard, &closed[0], was, write.Receipt)
	case write.Receipt != nil:
		l.failf("shard %d writes a receipt, and closes no run", shard)
	}
}

// checkLastTally checks that the leader's copy of an old shard's tally completes its history.
func (l *ledger) checkLastTally(shard int, r *scheduler.Record) {
	h := &l.history[shard]
	if r.Recent == "" {
		return
	}
	note := scheduler.RecentEntry(l.etcd.job.rules, shard, r)
	if from, to := l.checkTally(h, note); from != h.noted || to != len(h.successes) || h.noted > 0 && note.Seq != h.slot+1 {
		l.failf("the resize loses successes of shard %d", shard)
	}
}

// checkTally returns which successes the tally holds. It ends at the last, or the one before.
func (l *ledger) checkTally(h *history, tally scheduler.HistoryEntry) (from, to int) {
	runs := tally.Recent.Runs(tally, 2*scheduler.MaxRecent)
	if to = len(h.successes); !h.successes[to-1].describedBy(&runs[0]) {
		to--
	}
	from = max(0, to-len(runs))
	want := h.successes[from:to]
	slices.Reverse(runs)
	if !slices.EqualFunc(want, runs, func(a *attempt, run scheduler.HistoryEntry) bool { return a.describedBy(&run) }) {
		l.failf("the tally %q, which ends at %v, is not what the handlers saw", tally.Recent, tally.ScheduledAt)
	}
	return from, to
}

func (a *attempt) describedBy(run *scheduler.HistoryEntry) bool {
	return a != nil && a.returned && (a.Err == nil) == (run.Outcome == job.Succeeded) &&
		run.Since.Equal(a.Since) && run.ScheduledAt.Equal(a.ScheduledAt) && run.Node == a.node.id() && run.Attempts == a.Attempt &&
		run.Started.Equal(a.began.Truncate(time.Microsecond)) && (run.Took-max(0, a.ended.Sub(a.began))).Abs() < time.Microsecond
}

func (l *ledger) checkClosed(shard int, run *scheduler.HistoryEntry, was *scheduler.Record, receipt *scheduler.Receipt) {
	last, wanted := l.shards[shard].last, l.followed
	if run.Cause != job.Scheduled {
		owed := l.owed[shard]
		if len(owed) == 0 || owed[0].request != run.Request || owed[0].want.shard != run.Shard || owed[0].want.shards != run.Shards ||
			!owed[0].want.at.Equal(run.ScheduledAt) || !owed[0].want.since.Equal(run.Since) {
			l.failf("shard %d closes a run that is not the next that it owes: %s", shard, mustJSON(run))
			return
		}
		last, wanted, l.owed[shard] = owed[0].last, wanted && !owed[0].partial, owed[1:]
	}
	// A run that an order or a crash has closed may have had no handler at the time.
	byHandler := run.Outcome == job.Succeeded || run.Outcome == job.Failed && !run.Started.IsZero()
	if byHandler && !last.describedBy(run) {
		l.failf("shard %d's history is not what the handler saw: %s", shard, mustJSON(run))
		return
	}

	var result *failover.Bytes
	if run.Outcome == job.Succeeded && l.followed {
		result = last.Result
	}
	switch queues := strings.Fields(was.Queues); {
	case receipt == nil && (wanted || len(queues) > 0):
		l.failf("shard %d closes a run with no receipt: %s", shard, mustJSON(run))
	case receipt == nil:
	case receipt.Unwanted == wanted || receipt.Failed == (run.Outcome == job.Succeeded) || receipt.Result != result,
		receipt.Shard != run.Shard || receipt.Shards != run.Shards || !receipt.Fire.Equal(run.ScheduledAt) || !receipt.Since.Equal(run.Since),
		slices.ContainsFunc(queues, func(queue string) bool { return !slices.Contains(receipt.Queues, queue) }):
		l.failf("the receipt %+v is not that of %s", *receipt, mustJSON(run))
	default:
		l.totals.Receipts++
	}
}
