package failover

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/timeutil"
)

const (
	// IsolationTime is how long a suspect runs before the next may start beside it. It doubles with each
	// crash after the second, so that in the end it outlasts a run that is slow to crash.
	IsolationTime = 5 * time.Second
	// carriedIsolationTime takes its place if either suspect is Carried. A crash beside the
	// other would lose that run, or be blamed on it.
	carriedIsolationTime = time.Minute
	maxDoublings         = 15
	// headStart is how long other suspects wait for the likeliest one, which may still be
	// in its RecoveryBackoff.
	headStart = 2500 * time.Millisecond
)

// Suspects decides when the suspects of one process start: jobs' runs and tasks alike,
// each known by a key. Work that has seen no crash never asks, and never waits.
//
// A first recovery starts at once. An isolated suspect starts when every suspect that is
// running has had its IsolationTime, so one that hangs delays the others only that long.
// No suspect starts while the stored record of another says that it is Alone.
//
// The zero value is ready. It is not safe for concurrent use.
type Suspects[K comparable] struct {
	all     map[K]*suspect[K]
	running map[*suspect[K]]struct{}
	// Those that wait, in the order in which they start. Each list may hold some that have left.
	recoveries, likeliest, others []*suspect[K]

	// newest is the isolated suspect that started last, until its record says otherwise.
	newest *suspect[K]
}

type suspect[K comparable] struct {
	key       K
	suspicion Suspicion
	overlap   Overlap
	// since is when it began to wait or, once it has started, to run.
	since         time.Time
	started, left bool
}

// Ask reports whether a suspect may run, and with what Overlap. If not, it has a place in
// line. Ask again whenever Advance names the key, and call Leave in either case.
func (s *Suspects[K]) Ask(key K, suspicion Suspicion, now time.Time) (_ Overlap, ok bool) {
	known := s.all[key]
	if known != nil && known.suspicion.Seen() == suspicion.Seen() {
		return known.overlap, known.started
	}
	s.Leave(key)
	if s.all == nil {
		s.all, s.running = map[K]*suspect[K]{}, map[*suspect[K]]struct{}{}
	}
	added := &suspect[K]{key: key, suspicion: suspicion, since: now}
	s.all[key] = added
	switch {
	case !suspicion.Isolated() && s.newest == nil:
		s.start(added, now)
	case !suspicion.Isolated():
		s.recoveries = append(s.recoveries, added)
	case suspicion.Newest:
		s.likeliest = append(s.likeliest, added)
	default:
		s.others = append(s.others, added)
	}
	return added.overlap, added.started
}

// Unmarked says that the suspect's stored record is not Alone, and that no write in
// progress would make it so.
func (s *Suspects[K]) Unmarked(key K) {
	if s.newest != nil && s.newest.key == key && s.newest.overlap.Later {
		s.newest = nil
	}
}

// Leave says that a suspect no longer waits, or that the end of its attempt is stored.
func (s *Suspects[K]) Leave(key K) {
	known := s.all[key]
	if known == nil {
		return
	}
	known.left = true
	delete(s.all, key)
	delete(s.running, known)
	if s.newest == known {
		s.newest = nil
	}
}

// Advance starts those whose turn has come. It returns the keys for which Ask has a new
// answer, and the one that must be Unmarked before the next can start. Call it after every
// change, and from time to time while some are Waiting.
func (s *Suspects[K]) Advance(now time.Time) (changed []K) {
	for {
		next := s.next()
		if next == nil || !s.due(next, now) {
			break
		}
		if s.newest != nil {
			s.newest.overlap.Later = true
			return append(changed, s.newest.key)
		}
		s.start(next, now)
		changed = append(changed, next.key)
	}
	return changed
}

// Waiting returns how many suspects have yet to start.
func (s *Suspects[K]) Waiting() int { return len(s.all) - len(s.running) }

// next returns the first in line, or nil.
func (s *Suspects[K]) next() *suspect[K] {
	for _, line := range []*[]*suspect[K]{&s.recoveries, &s.likeliest, &s.others} {
		if i := slices.IndexFunc(*line, func(w *suspect[K]) bool { return !w.left && !w.started }); i >= 0 {
			*line = (*line)[i:]
			return (*line)[0]
		}
		*line = nil
	}
	return nil
}

func (s *Suspects[K]) due(w *suspect[K], now time.Time) bool {
	if !w.suspicion.Isolated() {
		return true
	}
	// A Carried suspect does not wait: it could be skipped as too late, and would then wait again for each
	// run.
	if !w.suspicion.Newest && !w.suspicion.Carried && w.elapsed(now) < headStart {
		return false
	}
	for other := range s.running {
		doublings := max(w.suspicion.Seen(), other.suspicion.Seen()) - isolateAfter
		wait := IsolationTime
		if w.suspicion.Carried || other.suspicion.Carried {
			wait = carriedIsolationTime
		}
		if other.elapsed(now) < wait<<min(doublings, maxDoublings) {
			return false
		}
	}
	return true
}

func (s *Suspects[K]) start(w *suspect[K], now time.Time) {
	w.started, w.since, w.overlap = true, now, Overlap{Earlier: len(s.running) > 0}
	s.running[w] = struct{}{}
	if w.suspicion.Isolated() {
		s.newest = w
	}
}

// elapsed starts counting again if the clock has stepped back.
func (w *suspect[K]) elapsed(now time.Time) time.Duration {
	w.since = timeutil.Earliest(w.since, now)
	return now.Sub(w.since)
}
