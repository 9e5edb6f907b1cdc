package console

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/rota/rota"
)

// none is an empty JSON body, of a request or of an answer.
type none struct{}

// action decodes a handler's body, and answers {} if it succeeds.
func action[Body any](act func(*call, Body) error) func(*call) ([]byte, error) {
	return answer(func(c *call) (none, error) {
		body, err := decode[Body](c)
		if err != nil {
			return none{}, err
		}
		return none{}, act(c, body)
	})
}

// request is an action that asks a job for runs.
func request[Body any](ask func(context.Context, string, Body) (rota.Request, error)) func(*call) ([]byte, error) {
	return answer(func(c *call) (rota.Request, error) {
		body, err := decode[Body](c)
		if err != nil {
			return rota.Request{}, err
		}
		return ask(c.ctx, c.text("name"), body)
	})
}

func onName(act func(ctx context.Context, name string) error) func(*call) ([]byte, error) {
	return action(func(c *call, _ none) error { return act(c.ctx, c.text("name")) })
}

type shardBody struct {
	Shard *int `json:"shard"`
}

var errNoShard = errors.New("shard: is required in the body")

func (s *server) reset(c *call, body shardBody) error {
	if body.Shard == nil {
		return errNoShard
	}
	return s.client.ResetShard(c.ctx, c.text("name"), *body.Shard)
}

type killBody struct {
	shardBody
	ScheduledAt *time.Time `json:"scheduledAt"`
}

func (s *server) kill(c *call, body killBody) error {
	switch {
	case body.Shard == nil:
		return errNoShard
	case body.ScheduledAt == nil:
		return s.client.KillRun(c.ctx, c.text("name"), *body.Shard)
	default:
		return s.client.KillRunAt(c.ctx, c.text("name"), *body.Shard, *body.ScheduledAt)
	}
}

type pauseBody struct {
	Shards []int `json:"shards"`
}

func (s *server) pause(c *call, body pauseBody) error {
	return s.client.Pause(c.ctx, c.text("name"), body.Shards...)
}

type resumeBody struct {
	Shards  []int `json:"shards"`
	CatchUp bool  `json:"catchUp"`
}

func (s *server) resume(c *call, body resumeBody) error {
	if body.CatchUp {
		return s.client.ResumeAndCatchUp(c.ctx, c.text("name"), body.Shards...)
	}
	return s.client.Resume(c.ctx, c.text("name"), body.Shards...)
}

func (s *server) override(c *call, body rota.Override) error {
	if reflect.ValueOf(body).IsZero() {
		return errors.New("the override changes no setting")
	}
	return s.client.Override(c.ctx, c.text("name"), body)
}

func (s *server) cancelRequest(c *call, _ none) error {
	id, err := c.requestID()
	if err != nil {
		return err
	}
	return s.client.CancelRequest(c.ctx, c.text("name"), id)
}
