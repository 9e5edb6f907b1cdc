package console

import (
	"fmt"

	"github.com/rota/rota"
)

const maxVertices = 100

// graphReply is a job with all that it waits for and all that waits for it, nearest first.
type graphReply struct {
	Jobs []jobSummary `json:"jobs"`
	// Cut means that some were left out.
	Cut bool `json:"cut,omitempty"`
}

func (s *server) graph(c *call) (reply graphReply, _ error) {
	v, err := s.clusterView(c)
	if err != nil {
		return reply, err
	}
	root := v.find(c.text("name"))
	if root == nil {
		return reply, fmt.Errorf("job %q: %w", c.text("name"), rota.ErrNotFound)
	}
	type step struct {
		name string
		up   bool
	}
	var queue []step
	visit := func(j *viewedJob, up bool) {
		next := j.Followers
		if up {
			next = j.Spec.After
		}
		for _, name := range next {
			queue = append(queue, step{name, up})
		}
	}
	reply.Jobs = []jobSummary{root.summary}
	visit(root, true)
	visit(root, false)
	for seen := (map[string]bool{root.Spec.Name: true}); len(queue) > 0 && !reply.Cut; queue = queue[1:] {
		j := v.find(queue[0].name)
		if j == nil || seen[j.Spec.Name] {
			continue
		}
		reply.Cut = len(reply.Jobs) == maxVertices
		if !reply.Cut {
			seen[j.Spec.Name], reply.Jobs = true, append(reply.Jobs, j.summary)
			visit(j, queue[0].up)
		}
	}
	return reply, nil
}
