package console

import (
	"context"
	"time"

	"github.com/rota/rota"
)

type windowsKey struct {
	job, task string
	shard     int
	from, to  time.Time
}

type windowsReply struct {
	// Ranges is a page of the Total that match, which hold Count windows. The last of those ends at Last.
	Total  int              `json:"total"`
	Count  int              `json:"count"`
	Last   time.Time        `json:"last,omitzero"`
	Ranges []rota.OpenRange `json:"ranges"`
}

func (s *server) windows(c *call) (windowsReply, error) {
	key, page := windowsKey{c.text("name"), c.text("task"), c.shard(), c.time("from"), c.time("to")}, c.pageRange()
	if c.err != nil {
		return windowsReply{}, c.err
	}
	open, err := s.openWindows.get(s, c, key, func(ctx context.Context) ([]rota.OpenRange, error) {
		filter := rota.WindowFilter{TaskID: key.task, From: key.from, To: key.to}
		if key.shard != anyShard {
			filter.Shards = []int{key.shard}
		}
		return s.client.OpenWindows(ctx, key.job, filter)
	})
	reply := windowsReply{Total: len(open), Ranges: pageOf(page, open)}
	for _, r := range open {
		reply.Count += r.Count
		if r.Last.After(reply.Last) {
			reply.Last = r.Last
		}
	}
	return reply, err
}

type dismissReply struct {
	Dismissed int `json:"dismissed"`
}

func (s *server) dismiss(c *call) (dismissReply, error) {
	body, err := decode[rota.Dismissal](c)
	if err != nil {
		return dismissReply{}, err
	}
	dismissed, err := s.client.Dismiss(c.ctx, c.text("name"), body)
	return dismissReply{dismissed}, err
}
