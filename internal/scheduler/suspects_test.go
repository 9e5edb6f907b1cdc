package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

const never = time.Duration(1 << 62)

// work is a task that ends after a time or, if it is guilty, then kills its process.
type work struct {
	takes   time.Duration
	crashes bool

	task    *task.Record
	running bool
	started time.Time
}

// process runs tasks as a node does, and restarts after each crash.
type process struct {
	t        *testing.T
	now      time.Time
	random   *rand.Rand
	work     []*work
	suspects failover.Suspects[*work]
	crashes  int
}

func newProcess(t *testing.T, seed uint64) *process {
	return &process{t: t, now: origin, random: rand.New(rand.NewPCG(seed, 0))}
}

func (p *process) add(takes time.Duration, crashes bool) *work {
	w := &work{takes: takes, crashes: crashes, task: task.NewSubTask(job.Task{}, p.now, false)}
	p.work = append(p.work, w)
	return w
}

func (w *work) stopped() bool { return w.task != nil && w.task.State == task.Failed }

// step lets half a second pass.
func (p *process) step() {
	p.now = p.now.Add(500 * time.Millisecond)
	p.random.Shuffle(len(p.work), func(i, j int) { p.work[i], p.work[j] = p.work[j], p.work[i] })
	p.suspects.Advance(p.now)
	suspects, alone := 0, false
	for _, w := range p.work {
		if w.task != nil && !w.stopped() && !w.task.Due().After(p.now) {
			p.steer(w)
		}
	}
	for _, w := range p.work {
		if w.running && w.task.Suspect() {
			suspects, alone = suspects+1, alone || w.task.Alone
		}
	}
	if alone && suspects > 1 {
		p.t.Fatalf("one of %d running suspects is stored as alone", suspects)
	}
	p.end()
}

func (p *process) steer(w *work) {
	suspicion, starts := w.task.NextAttempt()
	if w.running {
		suspicion, starts = w.task.Suspicion, true
	}
	var overlap failover.Overlap
	if starts && suspicion.Suspect() {
		if overlap, starts = p.suspects.Ask(w, suspicion, p.now); !starts {
			return
		}
	}
	if !w.running {
		w.task, w.running, w.started = w.task.Claim("node", p.now, p.random.Float64()), starts, p.now
	}
	if w.running {
		w.task = w.task.Beside(overlap)
		if !w.task.Alone {
			p.suspects.Unmarked(w)
		}
	}
}

func (p *process) end() {
	for _, w := range p.work {
		switch {
		case !w.running || p.now.Sub(w.started) < w.takes:
		case w.crashes:
			p.crashes++
			p.suspects = failover.Suspects[*work]{}
			for _, w := range p.work {
				w.running = false
			}
		default:
			w.task, w.running = nil, false
			p.suspects.Leave(w)
		}
	}
}

// until steps for at most a day.
func (p *process) until(done func() bool) {
	for deadline := p.now.Add(24 * time.Hour); !done(); p.step() {
		if p.now.After(deadline) {
			p.t.Fatalf("still going after %d crashes", p.crashes)
		}
	}
}

// settle waits until all work has ended or hangs, and checks that only the guilty were stopped.
func (p *process) settle() {
	p.until(func() bool {
		for _, w := range p.work {
			if w.task != nil && !w.stopped() && (!w.running || w.takes != never) {
				return false
			}
		}
		return true
	})
	for _, w := range p.work {
		require.Equal(p.t, w.crashes, w.stopped())
	}
}

func TestOnlyWorkThatCrashesIsStopped(t *testing.T) {
	for _, c := range []struct {
		healthy, crashes   int
		takes, killsAfter  time.Duration
		least, mostCrashes int
	}{
		{0, 1, 0, 0, 4, 4},
		{31, 1, 2 * time.Second, 0, 4, 4},
		{29, 3, 2 * time.Second, time.Second, 8, 8},
		{31, 1, time.Minute, 0, 4, 5},
		{31, 1, never, 0, 4, 5},
		{1, 1, never, time.Minute, 4, 12},
		{0, 2, 0, time.Minute, 8, 14},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			for seed := range uint64(5) {
				p := newProcess(t, seed)
				for range c.healthy {
					p.add(c.takes, false)
				}
				for range c.crashes {
					p.add(c.killsAfter, true)
				}
				p.settle()
				require.GreaterOrEqual(t, p.crashes, c.least)
				require.LessOrEqual(t, p.crashes, c.mostCrashes)
			}
		})
	}
}

func TestFreshWorkNeitherWaitsNorHidesTheCause(t *testing.T) {
	for _, takes := range []time.Duration{time.Second, 12 * time.Second} {
		p := newProcess(t, 1)
		crashes := p.add(time.Second, true)
		var fresh *work
		p.until(func() bool {
			require.True(t, fresh == nil || !fresh.started.IsZero(), "fresh work had to wait")
			fresh = p.add(takes, false)
			return crashes.stopped()
		})
		p.settle()
	}
}

func TestOneCrashingTaskAfterAnotherDoesNotStopALongOne(t *testing.T) {
	for seed := range uint64(5) {
		p := newProcess(t, seed)
		long := p.add(never, false)
		for range 4 {
			p.until(func() bool { return long.running })
			p.add(0, true)
			p.settle()
		}
	}
}

func TestAFirstRecoveryWaitsOnlyForTheWriteOfAnIsolatedRun(t *testing.T) {
	var s failover.Suspects[string]
	admitted := func(key string, suspicion failover.Suspicion) bool {
		_, ok := s.Ask(key, suspicion, origin)
		return ok
	}
	once, twice := failover.Suspicion{Crashes: 1}, failover.Suspicion{Crashes: 2, Newest: true}
	require.True(t, admitted("a", once) && admitted("b", once))
	require.False(t, admitted("isolated", twice))
	s.Leave("a")
	require.Empty(t, s.Advance(origin))
	s.Leave("b")
	require.Equal(t, []string{"isolated"}, s.Advance(origin))

	require.False(t, admitted("c", once))
	require.Equal(t, []string{"isolated"}, s.Advance(origin))
	s.Unmarked("isolated")
	require.Equal(t, []string{"c"}, s.Advance(origin))
}

// admitter is the other suspects of a script's process.
type admitter struct {
	overlap failover.Overlap
	wait    bool
}

func (a *admitter) Admit(failover.Suspicion) (failover.Overlap, bool) { return a.overlap, !a.wait }

func TestCrashesBesideOtherSuspectsNeverParkARun(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.advance(10)
	s.crash("v1")
	for range 10 {
		s.crash("v1")
		require.True(t, s.stored.Alone)
		s.env.Suspects = &admitter{overlap: failover.Overlap{Later: true}}
		s.step()
		require.False(t, s.stored.Alone)
	}
	require.Equal(t, 12, s.runs())
}

func TestARunThatWaitsForOtherSuspectsIsNotBlamedForACrash(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.advance(10)
	s.crash("v1")
	s.expire()
	s.join("v1")
	s.env.Suspects = &admitter{wait: true}
	s.advance(200)
	require.Equal(t, 2, s.runs())
	s.crash("v1")
	require.Equal(t, 2, s.stored.Seen())
}

func TestARunThatLastsUntilAHandOverIsNoLongerASuspect(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.advance(10)
	s.crash("v1")
	s.crash("v1")
	s.release()
	s.end(failover.Ending{Err: job.ErrYield, AskedToYield: true})
	require.Zero(t, s.stored.Suspicion)
}
