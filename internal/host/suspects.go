package host

import (
	"errors"
	"sync"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/wheel"
)

// suspectsInterval is how often the waiting suspects are checked.
const suspectsInterval = 50 * time.Millisecond

var errIsolating = errors.New("runs and tasks that were in progress during two crashes are starting one at a time, to find the cause")

// Suspect is a shard or a task that was running during a crash.
type Suspect interface {
	// AskAgain is called, with no lock held, when Suspects.Ask has a new answer for it.
	// It must not block.
	AskAgain()
}

// Suspects is the process's [failover.Suspects], with a lock and a timer.
type Suspects struct {
	host *Host

	mu    sync.Mutex
	line  failover.Suspects[Suspect]
	timer wheel.Timer
	// timed means that a check is to come. The last one clears the warning.
	timed bool
}

// Ask reports whether a suspect may run. The caller must Leave in either case.
func (s *Suspects) Ask(who Suspect, suspicion failover.Suspicion) (_ failover.Overlap, ok bool) {
	now := s.host.Clock.Read()
	s.mu.Lock()
	defer s.mu.Unlock()
	overlap, ok := s.line.Ask(who, suspicion, now.Wall)
	if !ok && !s.timed {
		s.checkAt(now.Mono)
	}
	return overlap, ok
}

// Unmarked says that the suspect's stored record no longer claims that it runs alone.
func (s *Suspects) Unmarked(who Suspect) { s.change(func() { s.line.Unmarked(who) }) }

// Leave says that the suspect no longer waits, or that the end of its attempt is stored.
func (s *Suspects) Leave(who Suspect) { s.change(func() { s.line.Leave(who) }) }

func (s *Suspects) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	if s.line.Waiting() > 0 {
		s.checkAt(time.Now())
	}
}

func (s *Suspects) checkAt(deadline time.Time) {
	s.timed = true
	s.host.SetTimer(&s.timer, deadline, s.check)
}

// check starts the suspects that may now run, and keeps a warning up while others wait.
func (s *Suspects) check() {
	now := s.host.Clock.Read()
	s.mu.Lock()
	changed := s.line.Advance(now.Wall)
	var warning error
	s.timed = false
	if s.line.Waiting() > 0 {
		warning = errIsolating
		s.checkAt(now.Mono.Add(suspectsInterval))
	}
	s.host.Warnings.Set("crash isolation", warning)
	s.mu.Unlock()
	for _, who := range changed {
		who.AskAgain()
	}
}
