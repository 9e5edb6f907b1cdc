package console

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

type runsKey struct {
	job, outcomes string
	shard, limit  int
	from, to      time.Time
}

type runsReply struct {
	Runs []rota.RunRecord `json:"runs"`
}

func (s *server) runs(c *call) (runsReply, error) {
	key := runsKey{c.text("name"), c.text("outcome"), c.shard(), c.pageRange().limit, c.time("from"), c.time("to")}
	if c.err != nil {
		return runsReply{}, c.err
	}
	runs, err := s.histories.get(s, c, key, func(ctx context.Context) ([]rota.RunRecord, error) {
		filter := rota.RunFilter{Job: key.job, Shard: shardFilter(key.shard), From: key.from, To: key.to, Limit: key.limit}
		for _, outcome := range strings.Fields(strings.ReplaceAll(key.outcomes, ",", " ")) {
			filter.Outcomes = append(filter.Outcomes, job.Outcome(outcome))
		}
		return s.client.Runs(ctx, filter)
	})
	return runsReply{pageOf(pageRange{0, key.limit}, runs)}, err
}

type whyKey struct {
	job   string
	at    time.Time
	shard int
}

type whyReply struct {
	rota.Explanation
	// More counts the findings that were left out, which are the least severe.
	More int `json:"more,omitempty"`
}

func (s *server) why(c *call) (whyReply, error) {
	key := whyKey{c.text("name"), c.time("at"), c.shard()}
	if c.err != nil {
		return whyReply{}, c.err
	}
	e, err := s.explanations.get(s, c, key, func(ctx context.Context) (rota.Explanation, error) {
		return s.client.Why(ctx, key.job, rota.Question{At: key.at, Shard: shardFilter(key.shard)})
	})
	all := len(e.Findings)
	e.Findings = pageOf(pageRange{0, 12}, e.Findings)
	return whyReply{e, all - len(e.Findings)}, err
}

func (c *call) requestID() (int64, error) {
	id, err := strconv.ParseInt(c.text("id"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("id: %q is not a request's ID", c.text("id"))
	}
	return id, nil
}

// progress is not cached: no page polls it, and a service needs the current value.
func (s *server) progress(c *call) (rota.Progress, error) {
	id, err := c.requestID()
	if err != nil {
		return rota.Progress{}, err
	}
	return s.client.Progress(c.ctx, c.text("name"), id)
}
