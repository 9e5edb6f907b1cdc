package sharding

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Assign returns the plan that follows current, which may be nil, name nodes
// and jobs that are gone, or have another number of shards for a job.
//
// The plan is usable even with an error, which lists every problem that Assign worked around. A job
// whose Strategy panics or gives an invalid answer is placed by sticky. A job with Shards out of
// range gets no shards. Of nodes with one ID or jobs with one name only one is used, and a node
// with no ID is left out.
func Assign(nodes []Node, jobs []Job, current Plan) (Plan, error) {
	c, err := newCluster(nodes)
	errs := []error{err}
	sticky := newSticky(c, len(jobs))
	custom := customRunner{cluster: c}
	plan := make(Plan, len(jobs))

	sorted := sortedByName(jobs)
	for i, job := range sorted {
		if i > 0 && job.Name == sorted[i-1].Name {
			errs = append(errs, fmt.Errorf("sharding: job %q is listed more than once", job.Name))
			continue
		}
		if job.Shards < 0 || job.Shards > maxShards {
			errs = append(errs, fmt.Errorf("sharding: job %q: Shards is %d, must be 0 to %d", job.Name, job.Shards, maxShards))
			plan[job.Name] = []string{}
			continue
		}
		// ids starts as the job's current placement and is edited into the next.
		ids := make([]string, job.Shards)
		plan[job.Name] = ids
		g := c.eligible(job)
		if len(g.nodes) == 0 || len(ids) == 0 {
			continue
		}
		copy(ids, current[job.Name])

		switch strategy := job.Strategy.(type) {
		case nil:
			sticky.add(g, ids)
		case elasticJob:
			strategy.distribute(*job, len(g.nodes), func(shard, node int) { ids[shard] = c.nodes[g.nodes[node]].ID })
			sticky.addFixed(current[job.Name], ids)
		default:
			if err := custom.place(job, g, ids); err != nil {
				errs = append(errs, fmt.Errorf("sharding: job %q placed by sticky: %w", job.Name, err))
				sticky.add(g, ids)
			} else {
				sticky.addFixed(current[job.Name], ids)
			}
		}
	}
	sticky.place()
	return plan, errors.Join(errs...)
}

// sortedByName fixes the order in which ties are broken.
func sortedByName(jobs []Job) []*Job {
	sorted := make([]*Job, len(jobs))
	for i := range jobs {
		sorted[i] = &jobs[i]
	}
	slices.SortFunc(sorted, func(a, b *Job) int { return strings.Compare(a.Name, b.Name) })
	return sorted
}
