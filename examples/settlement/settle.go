package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

var regions = []string{"beijing", "shanghai", "shenzhen"}

func (b books) register(node *rota.Node) error {
	return errors.Join(
		node.Register(job.Spec{
			Name:        "settle",
			Schedule:    "0 0 2 * * ?",
			TimeZone:    "Asia/Shanghai",
			ShardParams: regions,
			CatchUp:     job.CatchUpAll, // Each day gets its own statement, even after an outage.
			Timeout:     time.Hour,
			Retries:     5,
		}, b.settle),
		node.Register(job.Spec{Name: "summary", After: []string{"settle"}, Retries: 5}, b.summarize),
	)
}

// progress is a run's checkpoint.
type progress struct {
	LastID int64 `json:"lastID"`
	Cents  int64 `json:"cents"`
}

// settle works through a region's payments in the run's window, a page at a time.
func (b books) settle(ctx context.Context, run job.Run) error {
	var done progress
	if err := json.Unmarshal([]byte(cmp.Or(run.Checkpoint, "{}")), &done); err != nil {
		return job.Permanent(err)
	}
	for {
		page, err := b.page(ctx, run, done.LastID)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			log.Printf("%s is settled up to %s: %d cents", run.ShardParam, run.ScheduledAt.Format(time.DateTime), done.Cents)
			// A repeat gets here too, with the same total, although it has paid nobody.
			return job.SetResult(ctx, strconv.FormatInt(done.Cents, 10))
		}
		for _, p := range page {
			done = progress{p.id, done.Cents + p.cents}
		}
		if err := b.post(ctx, run, page, done.Cents); err != nil {
			return err
		}
		// A crash here leaves the checkpoint a page behind, so the next owner posts that page again.
		checkpoint, _ := json.Marshal(done)
		if err := job.SaveCheckpoint(ctx, string(checkpoint)); err != nil {
			return err
		}
		select {
		case <-job.Yielding(ctx): // A deploy need not wait for the whole run.
			return job.ErrYield
		default:
		}
	}
}

// summarize runs once every region has succeeded, and checks their totals against the payments.
func (b books) summarize(ctx context.Context, run job.Run) error {
	results, err := job.Results(ctx)
	if err != nil {
		return err
	}
	var settled int64
	for _, result := range results {
		cents, err := strconv.ParseInt(result.Value, 10, 64)
		if err != nil {
			return job.Permanent(err)
		}
		settled += cents
	}
	paid, err := b.paid(ctx, run.Since, run.ScheduledAt)
	if err != nil {
		return err
	}
	if paid != settled {
		return job.Permanent(fmt.Errorf("%d cents were paid, but %d are settled", paid, settled))
	}
	log.Printf("the books balance up to %s: %d cents paid and settled", run.ScheduledAt.Format(time.DateTime), paid)
	return nil
}
