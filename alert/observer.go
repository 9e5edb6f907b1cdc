package alert

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// observer reads the cluster and puts what it finds in its backlog. One goroutine owns it.
type observer struct {
	client *rota.Client
	config Config
	// timeout bounds one check.
	timeout time.Duration

	backlog    backlog
	conditions conditions
	// jobCounters is nil until the first check that succeeds.
	jobCounters map[string]counters
	queues      map[string]failedTasks
	// windows holds what has been reported of each job that has open windows.
	windows map[string]openWindows
	// failingSince is when checks began to fail, and failureReported is when that was last reported.
	failingSince, failureReported time.Time
}

func newObserver(client *rota.Client, config Config) *observer {
	return &observer{
		client: client, config: config, timeout: min(config.Unreachable, 30*time.Second),
		conditions: conditions{repeat: config.Repeat, open: map[alertKey]*condition{}},
	}
}

func (o *observer) check(ctx context.Context) {
	began := o.client.Now()
	bounded, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	err := o.readCluster(bounded, began)
	switch now := o.client.Now(); {
	case ctx.Err() != nil:
	case err != nil:
		o.config.Logger.Warn("cannot read the cluster", zap.Error(err))
		o.conditions.checkFailed()
		if o.failingSince.IsZero() {
			o.failingSince = began
		}
		if now.Sub(o.failingSince) >= o.config.Unreachable && now.Sub(o.failureReported) >= o.config.Repeat {
			o.failureReported = now
			o.backlog.add(Alert{Kind: Unreachable, At: now, Detail: "no read has worked since " + formatTime(o.failingSince) + ": " + err.Error()})
		}
	default:
		if !o.failureReported.IsZero() {
			o.backlog.add(Alert{Kind: Unreachable, At: now, Resolved: true})
		}
		o.failingSince, o.failureReported = time.Time{}, time.Time{}
	}
}

// readCluster changes nothing if it fails, so the next call finds the same new problems.
func (o *observer) readCluster(ctx context.Context, now time.Time) error {
	jobs, err := o.client.Jobs(ctx)
	if err != nil {
		return err
	}
	found, queues := findings{}, map[string]failedTasks{}
	for i := range jobs {
		if name := jobs[i].Spec.Name; jobs[i].Queue {
			if queues[name], err = o.readFailedTasks(ctx, &jobs[i]); err != nil && !errors.Is(err, rota.ErrNotFound) {
				return err
			}
		}
		found.addJob(&jobs[i])
	}

	alerts := o.conditions.observe(found, now)
	jobCounters, windows := make(map[string]counters, len(jobs)), map[string]openWindows{}
	for i := range jobs {
		j, name := &jobs[i], jobs[i].Spec.Name
		if a, ok := queues[name].since(o.queues[name], name, now); ok {
			alerts = append(alerts, a)
		}
		var opened, others []Alert
		if j.OpenWindows > 0 {
			windows[name], opened = o.newWindows(ctx, j, now)
		}
		if !j.Queue {
			jobCounters[name], others = o.otherFailures(ctx, j, now)
		}
		alerts = append(append(alerts, opened...), others...)
	}
	o.jobCounters, o.queues, o.windows = jobCounters, queues, windows
	for _, a := range alerts {
		o.backlog.add(a)
	}
	return nil
}

func (o *observer) readFailedTasks(ctx context.Context, j *rota.JobStatus) (failed failedTasks, err error) {
	for _, reason := range j.Reasons {
		if reason.Kind == rota.ReasonFailedTasks {
			failed.count = reason.Count
		}
	}
	if failed.count == 0 && j.OpenWindows == 0 {
		return failed, nil
	}
	failed.page, err = o.client.ListTasks(ctx, j.Spec.Name, rota.TaskFilter{State: rota.TaskFailed})
	// A recurring task whose schedule continues is reported through its open windows.
	failed.page.Tasks = slices.DeleteFunc(failed.page.Tasks, func(task rota.TaskStatus) bool { return task.State != rota.TaskFailed })
	if failed.page.Next == "" {
		failed.count = len(failed.page.Tasks) // The list is complete, and newer than the reason's count.
	}
	return failed, err
}

// otherFailures returns a job's new counters. It also returns alerts for failures since the last
// check that did not open a new window.
func (o *observer) otherFailures(ctx context.Context, j *rota.JobStatus, now time.Time) (counters, []Alert) {
	was := o.jobCounters[j.Spec.Name]
	if o.jobCounters == nil {
		was = baseline(j, now)
	}
	next, change := was.advance(j, now)
	known := o.windows[j.Spec.Name]
	// A failure of these jobs may leave no open window, or one that a success closes before the next
	// check.
	mayLeaveNoWindow := j.Spec.Broadcast || j.Spec.Supersede || lastRunFailed(j)
	if !change.any() || !mayLeaveNoWindow && len(known.ranges) == 0 {
		return next, nil
	}
	history, err := o.client.Runs(ctx, rota.RunFilter{Job: j.Spec.Name, Outcomes: []job.Outcome{job.Failed, job.Lost}, Limit: math.MaxInt32 / 4})
	if err != nil && !change.resetSince.IsZero() {
		return was, nil // The next check tries again.
	}
	// Otherwise the counts suffice, and an alert without its error is better than a late one.
	runs, notInHistory := change.runs(history)
	runs = slices.DeleteFunc(runs, func(run rota.RunRecord) bool {
		if known.holds(run.Shard, run.ScheduledAt) {
			return run.Cause != job.Rerun // Its window has been reported, but not that a rerun has failed too.
		}
		return !j.Spec.Broadcast && (!mayLeaveNoWindow || run.Bad())
	})
	if !mayLeaveNoWindow {
		notInHistory = nil
	}
	return next, runAlerts(j.Spec.Name, runs, notInHistory, now)
}
