package admin

import (
	"context"
	"time"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/rerun"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
)

// Rerun asks for past runs of a job, or of a queue's recurring tasks, again.
func (w Writer) Rerun(ctx context.Context, name string, r rerun.Rerun) (request status.Request, err error) {
	if err := r.Validate(); err != nil {
		return request, connection.Wrap(err)
	}
	err = w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) (err error) {
		if queue, ok := store.DecodeQueue(entry); ok {
			request, err = w.rerunTasks(ctx, entry, &queue, r)
		} else {
			request, err = w.rerunJob(ctx, name, entry, r)
		}
		return err
	})
	return request, err
}

func (w Writer) rerunJob(ctx context.Context, name string, entry store.Entry, r rerun.Rerun) (request status.Request, _ error) {
	d, p, err := w.newPlanner(ctx, name, entry)
	if err != nil {
		return request, err
	}
	filter := r.Filter()
	if !r.Failed {
		if p.Runs, err = w.LoadRuns(ctx, d.Job, history.Filter{}); err != nil {
			return request, err
		}
		at, err := p.FindTime(r)
		if err != nil {
			return request, err
		}
		if shards, ok := r.ShardsRegardless(); ok {
			q, err := p.OneTime(at, shards)
			if err != nil {
				return request, err
			}
			return w.storeWithWindows(ctx, d, p, q)
		}
		filter.From, filter.To = at, at
	}
	q, leftOut, err := p.Open(filter)
	if err != nil {
		return request, err
	}
	request, err = w.storePlanned(ctx, d, p, q)
	request.LeftOut = leftOut
	return request, err
}

// Backfill asks for a run of each past scheduled time in a range.
func (w Writer) Backfill(ctx context.Context, name string, from, to time.Time, shards []int) (request status.Request, err error) {
	err = w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		d, p, err := w.newPlanner(ctx, name, entry)
		if err != nil {
			return err
		}
		q, err := p.Backfill(from, to, shards)
		if err != nil {
			return err
		}
		if p.Runs, err = w.LoadRuns(ctx, d.Job, history.Filter{From: from, To: q.Fires[len(q.Fires)-1]}); err != nil {
			return err
		}
		request, err = w.storeWithWindows(ctx, d, p, q)
		return err
	})
	return request, err
}

// newPlanner is newDraft for past runs. It reads all that the planner needs, except history.
func (w Writer) newPlanner(ctx context.Context, name string, entry store.Entry) (*draft, *rerun.Planner, error) {
	d, err := w.newDraft(ctx, name, entry)
	if err != nil {
		return nil, nil, err
	}
	if d.Parsed.Spec.Broadcast {
		return nil, nil, errkind.Invalidf("a broadcast's past runs cannot be repeated, because its nodes may have changed; trigger it instead")
	}
	if d.Job, err = w.LoadJob(ctx, name, entry); err != nil {
		return nil, nil, err
	}
	d.Now = d.now.Time
	p := &rerun.Planner{Job: &d.Job.Job}
	layouts, err := w.Store.Layouts(ctx, name)
	for _, l := range layouts {
		p.Layouts = append(p.Layouts, rerun.FormerLayout{Layout: l.Layout, Since: l.Since, Until: l.Until})
	}
	return &d, p, err
}

// storeWithWindows stores a request once each of its run IDs has the window that it had before.
func (w Writer) storeWithWindows(ctx context.Context, d *draft, p *rerun.Planner, q *scheduler.Request) (status.Request, error) {
	irregular, err := w.Store.Irregular(ctx, d.Name, rerun.LayoutOf(p.Job, q).Generation)
	if err == nil {
		q, err = p.KeepWindows(q, irregular)
	}
	if err != nil {
		return status.Request{}, err
	}
	return w.storePlanned(ctx, d, p, q)
}

// storePlanned stores a request for past runs. It also writes the job's record, so that of two callers
// who ask for the same runs, the second must plan again.
func (w Writer) storePlanned(ctx context.Context, d *draft, p *rerun.Planner, q *scheduler.Request) (status.Request, error) {
	entry, last := d.Stored.Entry, q.Fires[len(q.Fires)-1]
	edit := store.TouchJob(d.Name, entry)
	if p.AheadOfSchedule && !jobstate.OffSchedule(last) && last.After(d.Parsed.Backfilled) && last.After(d.Parsed.Created) {
		if !d.now.FromNodes {
			return status.Request{}, errkind.Invalidf("its schedule has not reached %s, and no node is running to confirm that this time has passed; start a node first", d.Time(last))
		}
		j, err := store.DecodeJob(d.Name, entry)
		if err != nil {
			return status.Request{}, err
		}
		j.Backfilled = last // A later catch-up for that time is then marked as a repeat.
		edit = store.PutJob(d.Name, entry, j)
	}
	request := d.identify(q)
	return request, w.storeRequest(ctx, d, q, edit)
}
