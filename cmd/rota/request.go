package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/internal/names"
)

func triggerCommand() *cobra.Command {
	var (
		shards     typed.Shards
		param, key string
	)
	cmd := &cobra.Command{
		Use:   "trigger JOB",
		Short: "Run a job now, in addition to its schedule",
		Long: `Asks for one new run of each shard. The run has an empty window, and the schedule
does not change. To replace a run that failed or was missed, use rerun or backfill.`,
		Args: takesArgs(1, 1),
	}
	cmd.Flags().Var(&shards, "shard", "only these shards, as 17 or 0-3,7")
	cmd.Flags().StringVar(&param, "param", "", "`text` to use in place of the job's parameter")
	cmd.Flags().StringVar(&key, "idempotency-key", "", "a `key` that makes the command safe to repeat for 7 days")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		// An unset shell variable must not take that safety away.
		if cmd.Flags().Changed("idempotency-key") && key == "" {
			return usagef(cmd, "--idempotency-key cannot be empty")
		}
		return nil
	}
	return operate(cmd, aJob, withWait|withJSON, func(o *operation) error {
		trigger := rota.Trigger{Shards: shards, IdempotencyKey: key}
		if cmd.Flags().Changed("param") {
			trigger.Param = &param
		}
		return o.request(func() (rota.Request, error) { return o.client.Trigger(o.ctx, o.name, trigger) })
	})
}

// requestResult is the JSON of a command that makes a request. It has Progress if the command
// waited.
type requestResult struct {
	Request  rota.Request   `json:"request"`
	Progress *rota.Progress `json:"progress,omitempty"`
}

// request makes a request, says so, and with --wait follows it to its end.
func (o *operation) request(ask func() (rota.Request, error)) error {
	zone, err := o.zone()
	if err != nil {
		return err
	}
	request, err := ask()
	if err != nil {
		return err
	}
	result := requestResult{Request: request}
	if !o.json {
		o.out.Linef("Asked for a %s of %q: %s (request %d).", request.Cause, o.name, requestScope(request, zone), request.ID)
	}
	if o.wait {
		result.Progress = &rota.Progress{}
		err = o.await(request, result.Progress, zone)
	} else if progress, err := o.client.Progress(o.ctx, o.name, request.ID); err == nil && progress.Held != "" {
		o.notef("The request is waiting, because %s.", progress.Held)
	}
	if o.json {
		return cmp.Or(o.out.JSON(result), err)
	}
	return err
}

func requestScope(r rota.Request, zone *time.Location) string {
	if r.First.Equal(r.Last) {
		return names.Shards(r.Shards) + " at " + display.Time(r.First, zone)
	}
	return fmt.Sprintf("%s from %s to %s", names.Shards(r.Shards), display.Time(r.First, zone), display.Time(r.Last, zone))
}

// await keeps progress current until the request is done, and returns its result.
func (o *operation) await(request rota.Request, progress *rota.Progress, zone *time.Location) error {
	err := o.poll(func(ctx context.Context) (summary string, done bool, _ error) {
		latest, err := o.client.Progress(ctx, o.name, request.ID)
		if err == nil {
			*progress = latest
		}
		summary = fmt.Sprintf("%d of %s made", latest.Made, display.Count(latest.Runs, "run"))
		if latest.Held != "" {
			summary += "; " + latest.Held
		} else if latest.Made == latest.Runs {
			summary = "waiting for the runs in progress to end"
		}
		return summary, latest.Done, err
	})
	if err != nil {
		o.notef("The request is still active. To cancel it: %s", o.command("kill", "--request", strconv.FormatInt(request.ID, 10)))
		return err
	}
	if failures := progress.Failures; len(failures) > 0 {
		if !o.json {
			err = o.printRuns(failures, zone, nil)
		}
		return cmp.Or(err, exitf(exitBadResult, "%d of %s failed. To learn more: %s", len(failures), display.Count(request.Runs, "run"),
			o.command("why", "--at", display.Time(failures[0].ScheduledAt, zone))))
	}
	if progress.Cancelled {
		return exitf(exitBadResult, "the %s was cancelled before all its runs were made", request.Cause)
	}
	if !o.json {
		o.out.Linef("%s succeeded.", display.Count(request.Runs, "run"))
	}
	return nil
}

// poll calls check until it is done, quickly at first. It prints the summary whenever that changes,
// unless the work ends within a moment.
func (o *operation) poll(check func(context.Context) (summary string, done bool, _ error)) error {
	if err := o.out.Flush(); err != nil {
		return err
	}
	ctx := o.ctx
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	shown := ""
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(pause*3/2, 2*time.Second) {
		summary, done, err := check(ctx)
		if err == nil && done || err != nil && ctx.Err() == nil {
			return err
		}
		if err == nil && summary != shown && pause > 100*time.Millisecond {
			shown = summary
			o.notef("  %s", summary)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return cmp.Or(o.ctx.Err(), exitf(exitTimedOut, "not done after %v", o.timeout))
}
