package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/job"
)

const (
	// MaxJobs is the most jobs that a node can declare.
	MaxJobs = 200_000
	// MaxSpec is the largest spec, as JSON. A job's record may hold three, and
	// must fit one etcd request.
	MaxSpec = 400 << 10

	// pageSize is where a page stops taking more specs. One change rewrites a page.
	pageSize = 8 << 10
)

// catalog is what the node declares, and how that is cut into pages.
type catalog struct {
	mu   sync.Mutex
	jobs map[string]declaration
	// unpaged are filed in name order, so that replicas of one build write the
	// same pages in whatever order they register.
	unpaged map[string]json.RawMessage
	pages   []*page
	// waiting are closed once the changes so far are stored.
	waiting []chan struct{}
}

type declaration struct {
	work
	page *page
}

// work is what the node does for a name. The zero value means that it is not declared.
type work struct {
	handler job.Handler
	// queue is nil for a job.
	queue *queue
	// broadcast is nil for any other job. It holds the rules that the code gives.
	broadcast *jobstate.Parsed
}

type page struct {
	specs map[string]json.RawMessage
	size  int
	dirty bool
}

func (c *catalog) add(name string, spec json.RawMessage, w work) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch _, taken := c.jobs[name]; {
	case taken:
		return errors.New("Name: is already registered on this node")
	case len(c.jobs) >= MaxJobs:
		return fmt.Errorf("this node already has the limit of %d jobs", MaxJobs)
	case len(spec) > MaxSpec:
		return fmt.Errorf("the spec with its ShardParams takes %d bytes; the limit is %d", len(spec), MaxSpec)
	case c.jobs == nil:
		c.jobs = map[string]declaration{}
	}
	if c.unpaged == nil {
		c.unpaged = map[string]json.RawMessage{}
	}
	c.jobs[name], c.unpaged[name] = declaration{work: w}, spec
	return nil
}

func (c *catalog) remove(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	d, ok := c.jobs[name]
	if p := d.page; p != nil {
		p.size, p.dirty = p.size-len(p.specs[name]), true
		delete(p.specs, name)
	}
	delete(c.jobs, name)
	delete(c.unpaged, name)
	return ok
}

func (c *catalog) work(name string) work {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.jobs[name].work
}

// spec returns nil for a name that is not declared.
func (c *catalog) spec(name string) json.RawMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.jobs[name].page; p != nil {
		return p.specs[name]
	}
	return c.unpaged[name]
}

func (c *catalog) broadcasts() []string {
	return c.names(func(w work) bool { return w.broadcast != nil })
}

func (c *catalog) queues() []string {
	return c.names(func(w work) bool { return w.queue != nil })
}

func (c *catalog) names(keep func(work) bool) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, d := range c.jobs {
		if keep(d.work) {
			names = append(names, name)
		}
	}
	return names
}

// restart marks every page as unsent, and returns how many there are.
func (c *catalog) restart() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.file()
	for _, p := range c.pages {
		p.dirty = true
	}
	return len(c.pages)
}

// stored returns a channel that is closed once the changes so far are in etcd.
func (c *catalog) stored() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, make(chan struct{}))
	return c.waiting[len(c.waiting)-1]
}

// send stores the pages that changed since the last call.
func (c *catalog) send(store func(pages map[int]string)) {
	pages, waiting := c.unsent()
	store(pages)
	for _, w := range waiting {
		close(w)
	}
}

func (c *catalog) unsent() (map[int]string, []chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.file()
	pages := map[int]string{}
	for number, p := range c.pages {
		if p.dirty {
			// The specs came from json.Marshal, so they marshal again.
			content, _ := json.Marshal(p.specs)
			pages[number], p.dirty = string(content), false
		}
	}
	waiting := c.waiting
	c.waiting = nil
	return pages, waiting
}

func (c *catalog) file() {
	number := 0
	for _, name := range slices.Sorted(maps.Keys(c.unpaged)) {
		for number < len(c.pages) && c.pages[number].size >= pageSize {
			number++
		}
		if number == len(c.pages) {
			c.pages = append(c.pages, &page{specs: map[string]json.RawMessage{}})
		}
		p, spec := c.pages[number], c.unpaged[name]
		p.specs[name], p.size, p.dirty = spec, p.size+len(spec), true
		c.jobs[name] = declaration{c.jobs[name].work, p}
	}
	c.unpaged = nil
}
