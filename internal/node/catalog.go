package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/shard"
)

const (
	// maxJobs is the most jobs that a node can declare.
	maxJobs = 200_000
	// A page takes no more specs once it has pageSize bytes. One change rewrites one page.
	pageSize = 8 << 10
)

// catalog is what the node declares, and how that is divided into the pages that etcd holds.
type catalog struct {
	mu   sync.Mutex
	jobs map[string]*declared
	// unpaged jobs are put on pages in the order of their names, so that replicas of one build
	// write the same pages in whatever order they register.
	unpaged map[string]struct{}
	pages   []*page
	// followers holds, by upstream, the follow-ups that have been registered here.
	followers map[string][]string
	// waiting are closed once the changes so far are stored.
	waiting []chan struct{}
}

type declared struct {
	shard.Declaration
	spec json.RawMessage
	page *page
}

type page struct {
	specs  map[string]json.RawMessage
	size   int
	unsent bool
}

func newCatalog() *catalog {
	return &catalog{jobs: map[string]*declared{}, unpaged: map[string]struct{}{}, followers: map[string][]string{}}
}

func (c *catalog) add(spec jobstate.Spec, encoded json.RawMessage, d shard.Declaration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.jobs[spec.Name] != nil:
		return errors.New("Name: is already registered on this node")
	case len(c.jobs) >= maxJobs:
		return fmt.Errorf("this node already has the limit of %d jobs", maxJobs)
	case len(encoded) > jobstate.MaxSpec:
		return fmt.Errorf("the spec with its ShardParams takes %d bytes; the limit is %d", len(encoded), jobstate.MaxSpec)
	}
	if err := c.checkFollowUps(spec); err != nil {
		return err
	}
	for _, upstream := range spec.After {
		if !slices.Contains(c.followers[upstream], spec.Name) {
			c.followers[upstream] = append(c.followers[upstream], spec.Name)
		}
	}
	c.jobs[spec.Name], c.unpaged[spec.Name] = &declared{Declaration: d, spec: encoded}, struct{}{}
	return nil
}

// checkFollowUps refuses a job if it, or a follow-up registered here, could then never run.
// It goes by this node's code alone, as etcd may hold the specs that a deploy is replacing.
func (c *catalog) checkFollowUps(spec jobstate.Spec) error {
	if len(spec.After) == 0 && len(c.followers[spec.Name]) == 0 {
		return nil
	}
	lookup := func(name string) (v jobstate.Spec, ok bool) {
		if name == spec.Name {
			return jobstate.Spec{Spec: spec.Spec, Queue: spec.Queue}, true
		}
		ok = c.jobs[name] != nil && json.Unmarshal(c.jobs[name].spec, &v) == nil
		return v, ok
	}
	seen := map[string]bool{spec.Name: true}
	for names := []string{spec.Name}; len(names) > 0; names = names[1:] {
		if _, err := flow.Check(names[0], time.Now(), lookup); err != nil && names[0] == spec.Name {
			return fmt.Errorf("After: %w", err)
		} else if err != nil {
			return fmt.Errorf("its follow-up %q could never run: %w", names[0], err)
		}
		for _, follower := range c.followers[names[0]] {
			if !seen[follower] {
				seen[follower], names = true, append(names, follower)
			}
		}
	}
	return nil
}

func (c *catalog) remove(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.jobs[name]
	if d != nil && d.page != nil {
		d.page.size, d.page.unsent = d.page.size-len(d.spec), true
		delete(d.page.specs, name)
	}
	delete(c.jobs, name)
	delete(c.unpaged, name)
	return d != nil
}

// lookup returns zero for a name that is not declared.
func (c *catalog) lookup(name string) declared {
	c.mu.Lock()
	defer c.mu.Unlock()
	if d := c.jobs[name]; d != nil {
		return *d
	}
	return declared{}
}

func (c *catalog) declaration(name string) shard.Declaration { return c.lookup(name).Declaration }

func (c *catalog) names(kind jobstate.Kind) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, d := range c.jobs {
		if d.Kind == kind {
			names = append(names, name)
		}
	}
	return names
}

// markAllUnsent prepares for a new session, and returns how many pages there are.
func (c *catalog) markAllUnsent() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fillPages()
	for _, p := range c.pages {
		p.unsent = true
	}
	return len(c.pages)
}

// whenStored returns a channel that is closed once the changes so far are in etcd.
func (c *catalog) whenStored() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, make(chan struct{}))
	return c.waiting[len(c.waiting)-1]
}

// send stores the pages that have changed since the last call.
func (c *catalog) send(put func(pages map[int]string)) {
	c.mu.Lock()
	c.fillPages()
	pages, waiting := map[int]string{}, c.waiting
	for number, p := range c.pages {
		if p.unsent {
			content, _ := json.Marshal(p.specs) // The specs came from json.Marshal.
			pages[number], p.unsent = string(content), false
		}
	}
	c.waiting = nil
	c.mu.Unlock()

	put(pages)
	for _, w := range waiting {
		close(w)
	}
}

func (c *catalog) fillPages() {
	if len(c.unpaged) == 0 {
		return
	}
	number := 0
	for _, name := range slices.Sorted(maps.Keys(c.unpaged)) {
		for number < len(c.pages) && c.pages[number].size >= pageSize {
			number++
		}
		if number == len(c.pages) {
			c.pages = append(c.pages, &page{specs: map[string]json.RawMessage{}})
		}
		p, d := c.pages[number], c.jobs[name]
		p.specs[name], p.size, p.unsent, d.page = d.spec, p.size+len(d.spec), true, p
	}
	c.unpaged = map[string]struct{}{} // A map never shrinks.
}
