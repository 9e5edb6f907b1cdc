package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// Register declares a job or a queue, whose spec is valid and has its defaults.
func (e *Engine) Register(spec jobstate.Spec, handler job.Handler) error {
	w := work{handler: handler}
	if spec.Queue {
		w.queue = e.queueFor(spec.Spec)
	}
	declared, err := json.Marshal(spec)
	if err == nil && spec.Broadcast {
		w.broadcast, err = e.ownRules(declared)
	}
	if err == nil {
		err = e.checkStored(spec.Name, w)
	}
	if err == nil {
		err = e.declare(spec, declared, w)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", w.title(spec.Name), err)
	}
	if spec.Queue {
		e.tasks.mu.Lock()
		w.queue.workers = spec.MaxPerNode
		e.tasks.mu.Unlock()
	}
	e.redeclared(spec.Name)
	return nil
}

func (e *Engine) declare(spec jobstate.Spec, declared json.RawMessage, w work) error {
	e.graph.mu.Lock()
	defer e.graph.mu.Unlock()
	if err := e.checkGraph(spec); err != nil {
		return err
	}
	e.graph.add(spec)
	return e.catalog.add(spec.Name, declared, w)
}

func (w work) title(name string) string {
	if w.queue != nil {
		return fmt.Sprintf("queue %q", name)
	}
	return jobTopic(name)
}

// checkStored refuses a declaration that could never agree with what etcd holds.
func (e *Engine) checkStored(name string, w work) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if j := e.jobs[name]; j != nil {
		return w.fits(j.entry)
	}
	return nil
}

func (w work) fits(entry store.Entry) error {
	// Most entries are jobs, and not worth decoding to learn that.
	if !entry.Exists() || w.queue == nil && w.broadcast == nil &&
		!bytes.Contains(entry.Value, []byte(`"queue":`)) && !bytes.Contains(entry.Value, []byte(`"broadcast":`)) {
		return nil
	}
	switch stored, isQueue := store.DecodeQueue(entry); {
	case stored.Deleting || stored.Generation == 0:
	case isQueue != (w.queue != nil):
		return errors.New("Name: jobs and queues share their names, and etcd holds one of the other kind; delete that first")
	case stored.Spec.Broadcast != (w.broadcast != nil):
		return errors.New("Broadcast: cannot change once the job exists; delete the job first, or use another name")
	case isQueue && stored.Spec.Shards != w.queue.partitions:
		return fmt.Errorf("Partitions: is %d, but the queue was created with %d, which cannot change",
			w.queue.partitions, stored.Spec.Shards)
	}
	return nil
}

// checkCatalog is checkStored for all that was registered before etcd was read.
func (e *Engine) checkCatalog() error {
	for _, name := range e.jobNames() {
		if w := e.catalog.work(name); w.handler != nil {
			if err := e.checkStored(name, w); err != nil {
				return fmt.Errorf("%s: %w", w.title(name), err)
			}
		}
	}
	return nil
}

// Unregister withdraws a job, and reports whether it was declared.
func (e *Engine) Unregister(name string) bool {
	if !e.catalog.remove(name) {
		return false
	}
	session := e.session.Load()
	if session == nil {
		e.redeclared(name)
		return true
	}
	// Otherwise a deletion that follows could find the job declared, and make it anew.
	stored := e.catalog.stored()
	e.redeclared(name)
	select {
	case <-stored:
	case <-session.Context().Done():
	case <-time.After(5 * time.Second):
	}
	return true
}

func (e *Engine) redeclared(name string) {
	if e.session.Load() != nil || e.broadcasting.Load() {
		e.editJob(name, func(*jobState) {})
	}
	e.chores.raise()
}
