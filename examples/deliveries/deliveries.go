package main

import (
	"context"
	"errors"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

const queue = "deliveries"

// subscription is what a tenant has chosen.
type subscription struct {
	tenant, address string
	cron, zone      string
}

// report covers (since, until], in the tenant's zone. A tenant's reports leave no gap, because the
// first report after an outage starts where the previous one ended.
type report struct {
	// key is the same if a crash or an error makes the report go out twice.
	key             string
	tenant, address string
	since, until    time.Time
}

// deliveries keeps one recurring task for each tenant, so tenants come and go with no deploy.
type deliveries struct {
	tasks *rota.Client
	send  func(context.Context, report) error
}

func (d deliveries) register(node *rota.Node) error {
	return node.RegisterQueue(job.Queue{Name: queue, Timeout: time.Minute, Retries: 5}, d.deliver)
}

func (d deliveries) deliver(ctx context.Context, run job.Run) error {
	return d.send(ctx, report{key: run.ID, tenant: run.TaskID, address: run.Param, since: run.Since, until: run.ScheduledAt})
}

// subscribe creates or edits a subscription; repeating the call changes nothing. The error for a
// bad cron or zone says what is wrong.
func (d deliveries) subscribe(ctx context.Context, s subscription) error {
	if s.cron == "" {
		return errors.New("the schedule is empty") // That would be a task that runs once.
	}
	return d.tasks.PutTask(ctx, queue, job.Task{ID: s.tenant, Param: s.address, Schedule: s.cron, TimeZone: s.zone})
}

// unsubscribe stops later reports. A report that is being sent will finish.
func (d deliveries) unsubscribe(ctx context.Context, tenant string) error {
	err := d.tasks.CancelTask(ctx, queue, tenant)
	if errors.Is(err, rota.ErrNotFound) {
		return nil
	}
	return err
}
