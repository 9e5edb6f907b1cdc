package replica

import (
	"context"
	"errors"
	"io"
	"net/rpc"
	"os"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/queue"
)

// Verb is the argument that must make this executable call Serve.
const Verb = "replica"

// Serve is a replica's main function.
func Serve() error {
	server := rpc.NewServer()
	if err := server.Register(&Service{}); err != nil {
		return err
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Service is what a replica answers. Its calls come one at a time, Start first;
// the atomic fields are those that handlers also use.
type Service struct {
	config Config
	// node and drain are nil but for Rota.
	node    *rota.Node
	drain   func() error
	profile *os.File
	tasks   *measure.Sheet

	watch          atomic.Pointer[watch]
	first          atomic.Pointer[Fire]
	peakGoroutines atomic.Int64
	untiled        atomic.Int64
}

type watch struct {
	window Window
	sheet  *measure.Sheet
}

// Nothing stands for an absent argument or result.
type Nothing = struct{}

// Fire is a run that was Due and Started.
type Fire struct{ Due, Started time.Time }

// Start begins the scheduled jobs.
func (s *Service) Start(config Config, _ *Nothing) error {
	switch s.config = config; config.System {
	case Rota:
		return s.startRota()
	case Cron:
		return s.startCron()
	default:
		return nil
	}
}

// fired is all that an empty handler does.
func (s *Service) fired(shard int, due time.Time) {
	now := time.Now()
	if s.first.Load() == nil {
		s.first.CompareAndSwap(nil, &Fire{due, now})
	}
	w := s.watch.Load()
	if w == nil {
		return
	}
	w.sheet.Note(w.window.Run(shard, due), now)
	for n := int64(runtime.NumGoroutine()); ; {
		if peak := s.peakGoroutines.Load(); n <= peak || s.peakGoroutines.CompareAndSwap(peak, n) {
			return
		}
	}
}

// Watch starts noting the window's runs.
func (s *Service) Watch(window Window, _ *Nothing) error {
	s.watch.Store(&watch{window, measure.NewSheet(window.Runs())})
	return nil
}

// Runs returns what was noted since Watch.
func (s *Service) Runs(_ Nothing, starts *measure.Starts) error {
	*starts = s.watch.Load().sheet.Starts()
	return nil
}

// Work sets up a replica's task workers.
type Work struct {
	Workers int
	// Tasks is how many are noted: those numbered below it.
	Tasks int
}

// Work begins working the queue.
func (s *Service) Work(work Work, _ *Nothing) error {
	sheet := measure.NewSheet(work.Tasks)
	s.tasks = sheet
	handle := func(n int) { sheet.Note(n, time.Now()) }
	switch s.config.System {
	case Rota:
		return queue.WorkRota(s.node, work.Workers, handle)
	case River:
		return queue.WorkRiver(context.Background(), s.config.Address, work.Workers, handle)
	case Asynq:
		return queue.WorkAsynq(s.config.Address, work.Workers, handle)
	default:
		return errors.New(string(s.config.System) + " has no tasks")
	}
}

// Tasks returns what was noted since Work.
func (s *Service) Tasks(_ Nothing, starts *measure.Starts) error {
	*starts = s.tasks.Starts()
	return nil
}

// Status is a replica at one moment.
type Status struct {
	// Health is zero but for Rota.
	rota.Health
	// First is the replica's first run, or zero.
	First Fire
	// PeakGoroutines is the most that a handler has seen since Watch.
	Goroutines, PeakGoroutines int
	TasksStarted               int
	// Allocations counts the process's heap allocations since it started.
	Allocations uint64
	// Untiled counts runs that were recovered, or did not begin where their shard's last one here ended.
	Untiled int
}

// Status is cheap enough to poll.
func (s *Service) Status(_ Nothing, status *Status) error {
	status.Goroutines, status.PeakGoroutines = runtime.NumGoroutine(), int(s.peakGoroutines.Load())
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:objects"}, {Name: "/gc/heap/tiny/allocs:objects"}}
	metrics.Read(samples)
	status.Allocations = samples[0].Value.Uint64() + samples[1].Value.Uint64()
	status.Untiled = int(s.untiled.Load())
	if s.node != nil {
		status.Health = s.node.Health()
	}
	if first := s.first.Load(); first != nil {
		status.First = *first
	}
	if s.tasks != nil {
		status.TasksStarted = s.tasks.Started()
	}
	return nil
}

// Drain stops a Rota node cleanly.
func (s *Service) Drain(Nothing, *Nothing) error { return s.drain() }
