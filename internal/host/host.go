package host

import (
	"context"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/job"
)

// Config is the fixed part of a Host. None of its functions may block, and neither may Log.
type Config struct {
	// Name is the node's NodeID, and Build names its program.
	Namespace, Name, Build string

	Runtime
	Clock    *clock.Clock
	Log      *zap.Logger
	Warnings *health.List
	// OnEvent may be nil.
	OnEvent func(job.Event)
}

// Host is safe for concurrent use. Its locks are taken after those of shards and queues.
type Host struct {
	Config
	Suspects Suspects
	// Running counts the handlers that have not returned. Unfinished counts the shards and
	// tasks that the node still has something to do for, running or not.
	Running, Unfinished atomic.Int64
	// Progress is raised when one of those counts falls during a drain.
	Progress Signal

	// values is the context given to Start, without its cancellation, and stop is that cancellation.
	values context.Context
	stop   <-chan struct{}

	publishing sync.Mutex
	permit     atomic.Pointer[Permit]
}

// New returns a host in the phase Created.
func New(config Config) *Host {
	h := &Host{Config: config, Progress: NewSignal()}
	h.Suspects.host = h
	h.permit.Store(&Permit{Alive: func(string) bool { return false }})
	return h
}

// Start enters the phase Serving, and reports false if the host has been started before.
// Handlers get the values of ctx, and its end means that the node is about to drain.
func (h *Host) Start(ctx context.Context) (ok bool) {
	h.Publish(func(p *Permit) {
		if p.Phase == Created {
			p.Phase, ok = Serving, true
			h.values, h.stop = context.WithoutCancel(ctx), ctx.Done()
		}
	})
	return ok
}

// Values returns a context that has the values of the one given to Start, and never ends.
func (h *Host) Values() context.Context { return h.values }

// Permit returns the present permit.
func (h *Host) Permit() *Permit { return h.permit.Load() }

// Publish replaces the permit with an edited copy. The caller must then step the shards
// and queues that the change concerns.
func (h *Host) Publish(edit func(*Permit)) {
	h.publishing.Lock()
	defer h.publishing.Unlock()
	next := *h.permit.Load()
	edit(&next)
	h.permit.Store(&next)
}

// Enter moves on to a phase, unless the host is past it.
func (h *Host) Enter(phase Phase) { h.Publish(func(p *Permit) { p.Phase = max(p.Phase, phase) }) }

// Stopping reports whether the node has been told to stop. A handler can learn of that
// before the drain begins, so this also makes sure that no further run starts.
func (h *Host) Stopping() bool {
	select {
	case <-h.stop:
		h.Enter(Draining)
	default:
	}
	return h.Permit().Phase >= Draining
}

// Decrement lowers Running or Unfinished, and tells a drain that waits for it.
func (h *Host) Decrement(count *atomic.Int64) {
	count.Add(-1)
	if h.Permit().Phase >= Draining {
		h.Progress.Raise()
	}
}

// Emit passes an event to the user's hook.
func (h *Host) Emit(event job.Event) {
	if h.OnEvent != nil {
		h.OnEvent(event)
	}
}

// Signal wakes one goroutine. Raises that it has not seen yet count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
