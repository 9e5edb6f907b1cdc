package quota

import "time"

const (
	// ShortError is how much of a task's error is stored, as JSON, when there is no room for more.
	ShortError = 128
	// TaskReserve is kept free for each task that has yet to run. It covers a claim, the
	// counts of attempts and crashes, a ShortError and the marker of a failed task. Anything
	// else that a task adds is admitted when it does.
	TaskReserve = 512
	// RecurringReserve is kept free besides for each recurring task, for a full record of open windows.
	RecurringReserve = 10 << 10
	// LargestWrite is about the most that one task or request takes.
	LargestWrite = 400 << 10
	// ShardReserve is what a new shard needs for its record and its successes.
	ShardReserve = 2 << 10
)

// RequestReserve returns what a requested run may take on one shard, with a parameter of so
// many bytes. Its record and its history entry hold that and an error. So does an open window, which
// each request that waits before it can leave too.
func RequestReserve(param, waiting int) int64 {
	const fields, longError, windowError = 512, 2 << 10, 512
	return 2*Stored(fields+param+longError) + int64(1+waiting)*Stored(fields+param+windowError)
}

// Usage is Space with what Rota knows of its own part.
type Usage struct {
	Space
	// History is what Rota's own writes have left for the leader to compact.
	History int64
	// Compacting means that History is left out, as an unknown part of it has gone.
	Compacting bool
	// Reserved is the sum of the tasks' reserves.
	Reserved int64
	// Compacts means that there is a leader that can compact.
	Compacts bool

	kind Kind
}

// ForRewrite returns the usage by which to judge a write that replaces a value and adds no
// work. Only what is in use keeps that out. It always waits for a leader that compacts,
// as the leader's count of history lags behind a fast client.
func (u Usage) ForRewrite() Usage {
	u.Reserved, u.kind = 0, Rewrite
	if u.Compacts {
		u.History = u.InUse
	}
	return u
}

// WithoutHistory returns the usage as it will be once Rota's own history has been compacted.
func (u Usage) WithoutHistory() Usage {
	u.InUse, u.History = max(u.InUse-u.History, 0), 0
	return u
}

// Committed returns what would be in use with Rota's history gone and every task failed.
func (u Usage) Committed() int64 { return max(u.InUse-u.History, 0) + u.Reserved }

// Fragmented reports whether the file has so nearly reached the quota that a large value,
// which needs free pages in a row, could take it there.
func (s Space) Fragmented() bool { return s.Size > s.Quota/16*15 }

// Takes reports whether the file has room for one write of the given size. If not, only a defragmentation helps.
func (s Space) Takes(write int64) bool { return s.Assumed || write <= s.Headroom() }

// Limit returns how far Committed may go for work of a level.
func (u Usage) Limit(l Level) int64 {
	if l == Tasks && u.Fragmented() {
		return u.At(compactOwn)
	}
	return u.At(l)
}

// IsSmall reports whether work, with all that its queue holds already, belongs to the level Small.
func (s Space) IsSmall(bytes int64) bool { return bytes <= s.Quota/64 }

// Overrun reports whether a batch that was admitted must stop, as others have taken its room.
func (u Usage) Overrun() bool {
	return u.Committed() > u.At(Progress) && !u.Compacting || u.InUse > u.At(hold)
}

// Parts returns in how many parts to store admitted work, with a reading of etcd's size between them.
func (s Space) Parts(bytes int64) int {
	if s.IsSmall(bytes) {
		return 1
	}
	return int(bytes/s.Step()) + 1
}

// Verdict is the answer to a request for room.
type Verdict int

// The verdicts.
const (
	Admitted Verdict = iota
	// Unsure means that the process's own latest writes may have taken the room.
	Unsure
	// AfterCompaction means that there is room once Rota's own history has gone.
	AfterCompaction
	Refused
)

// Kind says how work is judged.
type Kind int

const (
	// NewWork adds live data.
	NewWork Kind = iota
	// Rewrite replaces values. See Usage.ForRewrite.
	Rewrite
)

// Admission is one process's count of what it has admitted.
type Admission struct {
	unseen unseen
	// newWork is the part of unseen.sent that is not rewrites.
	newWork int64
	// allowances is by Kind. Room that was found for a rewrite may be reserved, so it cannot serve new work.
	allowances [2]allowance
}

// allowance is what may be admitted before it expires, without another reading.
type allowance struct {
	bytes  int64
	expiry time.Time
}

// Spend admits work if the last decision on its kind left room for it. Landed must follow.
func (a *Admission) Spend(now time.Time, kind Kind, bytes int64) bool {
	if bytes > a.allowances[kind].bytes || now.After(a.allowances[kind].expiry) {
		return false
	}
	a.admit(kind, bytes)
	return true
}

func (a *Admission) admit(kind Kind, bytes int64) {
	a.allowances[NewWork].bytes -= bytes
	a.allowances[Rewrite].bytes -= bytes
	a.unseen.sent += bytes
	if kind == NewWork {
		a.newWork += bytes
	}
}

// StartReading must come before the reading that Decide gets.
func (a *Admission) StartReading(now time.Time) ReadingStart { return a.unseen.startReading(now) }

// Decide judges work by a new reading. If it is admitted, Landed must follow.
func (a *Admission) Decide(now time.Time, start ReadingStart, u Usage, l Level, bytes int64) Verdict {
	room := func(l Level) int64 { return min(u.Limit(l)-u.Committed(), u.At(max(l, Small))-u.InUse) }
	unseen, rewrite := a.unseen.after(start), u.kind == Rewrite
	if rewrite {
		// A batch of new work can hold rewrites, and lands only after them. So they must not wait for it.
		unseen -= a.newWork
	}
	a.allowances[u.kind] = allowance{}
	switch {
	case bytes > u.Limit(l)-u.Committed() && !u.Compacting:
		return Refused
	case bytes > room(l), rewrite && u.Compacting && u.InUse > u.At(Tasks):
		return AfterCompaction
	case bytes > room(l)-unseen:
		return Unsure
	case rewrite && !u.Takes(2*unseen):
		return Unsure // Rewrites scatter the free pages, so the file can grow faster than its use.
	}
	a.admit(u.kind, bytes)
	// A small allowance keeps many processes from passing the limit together.
	a.allowances[u.kind] = allowance{min(room(Tasks)-unseen-bytes, u.Step()), now.Add(time.Second)}
	return Admitted
}

// Landed says that admitted work has been stored, or never will be.
func (a *Admission) Landed(now time.Time, kind Kind, bytes int64) {
	a.unseen.landed(now, bytes)
	if kind == NewWork {
		a.newWork -= bytes
	}
}
