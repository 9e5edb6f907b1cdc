package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/internal/cmdline"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

func taskZone(t *rota.TaskStatus) *time.Location {
	return zoneOf(&job.Spec{Schedule: t.Schedule, TimeZone: t.TimeZone})
}

// ifAny returns "" for zero, which leaves the field or column out.
func ifAny(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func (c *taskCall) list() error {
	page, err := c.client.ListTasks(c.ctx, c.name, c.filter)
	if err != nil {
		return err
	}
	if c.json {
		page.Tasks = append([]rota.TaskStatus{}, page.Tasks...)
		return c.out.JSON(page)
	}
	if page.Next != "" {
		defer c.notef("There are more; add %s", cmdline.Quote("--after="+page.Next))
	}
	none := func() { c.notef("Queue %q holds no such task.", c.name) }
	table := display.NewTable("TASK", "STATE", "DUE", "SCHEDULE", "FAILURES", "OPEN WINDOWS", "PARAM", "ERROR")
	return printRows(c.operation, page.Tasks, none, table, func(t *rota.TaskStatus) []string {
		return []string{
			t.ID, string(t.State), display.Second(t.Due, taskZone(t)), t.Schedule, strconv.Itoa(t.Failures), ifAny(t.OpenWindows),
			display.Brief(t.Param), display.Brief(t.Error),
		}
	})
}

func (c *taskCall) count() error {
	counts, err := c.client.CountTasks(c.ctx, c.name)
	if err != nil {
		return err
	}
	if c.json {
		return c.out.JSON(counts)
	}
	c.out.Linef("%d pending, %d running, %d failed", counts.Pending, counts.Running, counts.Failed)
	return nil
}

func (c *taskCall) get() error {
	t, err := c.client.GetTask(c.ctx, c.name, c.ids[0])
	if err != nil {
		return err
	}
	if c.json {
		return c.out.JSON(t)
	}
	for _, field := range [][2]string{
		{"task", t.ID}, {"state", string(t.State)}, {"at", display.Time(t.At, taskZone(&t))}, {"due", display.Time(t.Due, taskZone(&t))},
		{"schedule", t.Schedule}, {"zone", t.TimeZone}, {"param", t.Param}, {"failures", strconv.Itoa(t.Failures)},
		{"crashes", ifAny(t.Crashes)}, {"open", ifAny(t.OpenWindows)}, {"reruns", ifAny(t.Reruns)}, {"error", t.Error},
	} {
		if field[1] != "" {
			c.out.Linef("%-8s  %s", field[0], field[1])
		}
	}
	return nil
}

// due reads --at or --in, and returns the zone of that too. With neither, the time is zero.
func (c *taskCall) due() (time.Time, *time.Location, error) {
	zone, err := schedule.LoadZone(c.task.TimeZone)
	if err != nil {
		return time.Time{}, nil, usagef(c.cmd, "--zone: %w", err)
	}
	if c.task.Schedule != "" {
		zone = zoneOf(&job.Spec{Schedule: c.task.Schedule, TimeZone: c.task.TimeZone})
	}
	if c.cmd.Flags().Changed("in") {
		now, err := c.client.ClusterTime(c.ctx)
		return now.Add(c.delay), zone, err
	}
	span, err := c.spanIn(zone, &c.at, typed.Coming, c.client.Now())
	return span.First, zone, err
}

func (c *taskCall) put() error {
	at, zone, err := c.due()
	if err != nil {
		return err
	}
	c.task.ID, c.task.At = c.ids[0], at
	if c.task.Schedule == "" {
		c.task.TimeZone = "" // It was only for --at.
	}
	if err := c.client.PutTask(c.ctx, c.name, c.task); err != nil {
		return err
	}
	due := "now"
	if c.task.Schedule != "" {
		due = "at the next time of its schedule"
	}
	c.out.Linef("Put task %q on %q, due %s.", c.task.ID, c.name, cmp.Or(display.Second(c.task.At, zone), due))
	return nil
}

func (c *taskCall) reschedule() error {
	at, zone, err := c.due()
	if err != nil {
		return err
	}
	return c.each("Rescheduled for "+display.Second(at, zone)+":", func(ctx context.Context, queue, id string) error {
		return c.client.RescheduleTask(ctx, queue, id, at)
	})
}

func (c *taskCall) cancel() error { return c.remove("Cancel", "Cancelled", "", c.client.CancelTask) }
func (c *taskCall) retry() error  { return c.each("Retrying", c.client.RetryTask) }

// delete warns of the open windows that are deleted with recurring tasks.
func (c *taskCall) delete() error {
	open, err := c.client.OpenWindows(c.ctx, c.name, rota.WindowFilter{})
	if err != nil {
		return err
	}
	warning := ""
	open = slices.DeleteFunc(open, func(r rota.OpenRange) bool { return !slices.Contains(c.ids, r.TaskID) })
	if n := countWindows(open); n > 0 {
		warning = fmt.Sprintf(" That also drops %s, whose work will not be done. Use \"cancel\" to keep open windows.", display.Count(n, "open window"))
	}
	return c.remove("Delete", "Deleted", warning, c.client.DeleteTask)
}

func (c *taskCall) deleteFailed() error {
	zone, err := schedule.LoadZone(c.task.TimeZone)
	if err != nil {
		return usagef(c.cmd, "--zone: %w", err)
	}
	before, err := c.spanIn(zone, &c.before, typed.Latest, c.client.Now())
	if err != nil {
		return err
	}
	counts, err := c.client.CountTasks(c.ctx, c.name)
	if err != nil {
		return err
	}
	which := "all that do not recur"
	if c.filter.Prefix != "" {
		which += fmt.Sprintf(", with an ID that starts with %q", c.filter.Prefix)
	}
	if c.before.Given() {
		which += ", due before " + display.Second(before.First, zone)
	}
	if err := c.confirmf("Queue %q holds %s. Permanently delete %s?", c.name, display.Count(counts.Failed, "failed task"), which); err != nil {
		return err
	}
	deleted, err := c.client.DeleteFailedTasks(c.ctx, c.name, rota.FailedTaskFilter{Prefix: c.filter.Prefix, Before: before.First})
	if err == nil || deleted > 0 {
		c.out.Linef("Deleted %s on %q.", display.Count(deleted, "failed task"), c.name)
	}
	return err
}

func (c *taskCall) remove(verb, done, warning string, edit func(ctx context.Context, queue, id string) error) error {
	// A notFoundError queue is reported before the question.
	if _, err := c.client.ListTasks(c.ctx, c.name, rota.TaskFilter{Prefix: c.ids[0], Limit: 1}); err != nil {
		return err
	}
	if err := c.confirmf("%s %s on %q permanently: %s?%s", verb, display.Count(len(c.ids), "task"), c.name, display.Quoted(c.ids), warning); err != nil {
		return err
	}
	return c.each(done, edit)
}

// each edits every task. An error for one task does not stop the rest, unless etcd has stopped
// answering.
func (c *taskCall) each(done string, edit func(ctx context.Context, queue, id string) error) error {
	var failures []error
	for i, id := range c.ids {
		err := edit(c.ctx, c.name, id)
		if err == nil {
			c.out.Linef("%s task %q.", done, id)
			continue
		}
		failures = append(failures, err)
		if i+1 < len(c.ids) && (c.ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded)) {
			failures = append(failures, fmt.Errorf("not tried: %s", display.Quoted(c.ids[i+1:])))
			break
		}
	}
	return errors.Join(failures...)
}
