package operations

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

// operations lists each with how often it is picked.
var operations = []struct {
	weight int
	do     func(*world)
}{
	{8, (*world).passTime},
	{4, (*world).breakOrFix},
	{3, (*world).pauseOrResume},
	{3, (*world).rerun},
	{2, (*world).backfill},
	{1, (*world).trigger},
	{2, (*world).cancel},
	{2, (*world).dismiss},
	{1, (*world).dismissInVain},
	{1, (*world).kill},
	{1, (*world).editSchedule},
	{2, (*world).resize},
	{2, (*world).changeAfter},
	{1, (*world).outage},
	{2, (*world).crash},
	{2, (*world).changeTenants},
}

func (w *world) step() {
	total := 0
	for _, op := range operations {
		total += op.weight
	}
	n := w.random.IntN(total)
	for _, op := range operations {
		if n -= op.weight; n < 0 {
			op.do(w)
			return
		}
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) anyJob() string { return oneOf(w.random, pay, pay, fees, report) }

func (w *world) anyJobOrQueue() string { return oneOf(w.random, pay, pay, fees, report, tenants) }

// pastHour returns one of the hours so far, more often a recent one.
func (w *world) pastHour() time.Time {
	hours := int(w.Now().Sub(start).Hours()) + 1
	return w.Now().Truncate(time.Hour).Add(-time.Duration(w.random.IntN(w.random.IntN(hours)+1)) * time.Hour)
}

func (w *world) status(name string) rota.JobStatus {
	status, err := w.Client.Job(w.t.Context(), name)
	if err != nil {
		w.t.Fatal(err)
	}
	return status
}

func (w *world) advance(hours int) {
	from, to := w.Now(), w.Now().Truncate(time.Hour).Add(time.Duration(hours)*time.Hour+30*time.Minute)
	specs := map[string]job.Spec{}
	for _, name := range jobNames {
		specs[name] = w.status(name).Spec
	}
	w.model.timePassed(from, to, specs, w.tenants)
	w.did(nil, "%d hours pass", hours)
	w.AdvanceTo(to)
}

// passTime sometimes makes more runs than history holds.
func (w *world) passTime() { w.advance(oneOf(w.random, 1, 1, 1, 1, 1, 2, 2, 3, 4, 23)) }

func (w *world) breakOrFix() {
	name := w.anyJobOrQueue()
	switch w.random.IntN(4) {
	case 0:
		w.service.fixAll()
		w.did(nil, "every handler is fixed")
	case 1:
		w.service.setBroken(name, func(job.Run) bool { return true })
		w.did(nil, "%s fails", name)
	default:
		shard := w.random.IntN(2)
		w.service.setBroken(name, func(run job.Run) bool { return run.Shard == shard && run.ScheduledAt.Hour()%5 != 0 })
		w.did(nil, "shard %d of %s mostly fails", shard, name)
	}
}

func (w *world) pauseOrResume() {
	ctx, name := w.t.Context(), w.anyJob()
	switch spec := w.status(name).Spec; {
	case w.model.pauses[name] != nil:
		w.resume(name)
	case w.random.IntN(2) == 0:
		if w.did(w.Client.Pause(ctx, name), "pause %s", name) {
			w.model.pause(name, "", len(w.Runs()))
		}
	default:
		shard, param := w.random.IntN(spec.Shards), "none"
		if name == pay {
			param = spec.ShardParams[shard]
		}
		if w.did(w.Client.Pause(ctx, name, shard), "pause shard %d of %s", shard, name) {
			w.model.pause(name, param, len(w.Runs()))
		}
	}
}

// resume ends every pause of a job.
func (w *world) resume(name string) {
	if w.model.pauses[name] == nil {
		return
	}
	catchUp, resume := w.random.IntN(2) == 0, w.Client.Resume
	if catchUp {
		resume = w.Client.ResumeAndCatchUp
	}
	var shards []int
	if status := w.status(name); !status.Paused {
		for _, shard := range status.Shards {
			if shard.Paused {
				shards = append(shards, shard.Shard)
			}
		}
	}
	if w.did(resume(w.t.Context(), name, shards...), "resume %s %v, catching up: %t", name, shards, catchUp) {
		delete(w.model.pauses, name)
	}
}

func (w *world) rerun() {
	name, at := w.anyJobOrQueue(), w.pastHour()
	rerun := oneOf(w.random, rota.Rerun{}, rota.Rerun{Failed: true}, rota.Rerun{Failed: true, From: at}, rota.Rerun{At: at}, rota.Rerun{At: at, All: true})
	_, err := w.Client.Rerun(w.t.Context(), name, rerun)
	w.did(err, "rerun %s: failed %t, all %t, at or from %s", name, rerun.Failed, rerun.All, hourOf(cmp.Or(rerun.At, rerun.From)))
}

func (w *world) backfill() {
	name, to := oneOf(w.random, pay, pay, fees), w.pastHour()
	from := to.Add(-time.Duration(w.random.IntN(4)) * time.Hour)
	_, err := w.Client.Backfill(w.t.Context(), name, rota.Backfill{From: from, To: to})
	w.did(err, "backfill %s from %s to %s", name, hourOf(from), hourOf(to))
}

// cancel cancels a follow-up that waits in a pause, or else a rerun that has just begun.
func (w *world) cancel() {
	ctx := w.t.Context()
	if waiting := w.status(report).Requests; len(waiting) > 0 {
		request := oneOf(w.random, waiting...)
		w.did(w.Client.CancelRequest(ctx, report, request.ID), "cancel the %s of report for %s", request.Cause, hourOf(request.First))
		return
	}
	defer w.service.hold()()
	request, err := w.Client.Rerun(ctx, pay, rota.Rerun{Failed: true})
	if err == nil {
		err = w.Client.CancelRequest(ctx, pay, request.ID)
	}
	w.did(err, "rerun what failed of pay, and cancel that")
}

func (w *world) dismiss() {
	ctx, name := w.t.Context(), w.anyJobOrQueue()
	open, err := w.Client.OpenWindows(ctx, name, rota.WindowFilter{})
	if err != nil || len(open) == 0 {
		w.did(err, "nothing of %s to dismiss", name)
		return
	}
	r := oneOf(w.random, open...)
	filter := rota.WindowFilter{Shards: []int{r.Shard}, From: r.First, To: oneOf(w.random, r.First, r.Last)}
	if r.TaskID != "" {
		filter.Shards, filter.TaskID = nil, r.TaskID
	}
	picked, _ := w.Client.OpenWindows(ctx, name, filter)
	_, err = w.Client.Dismiss(ctx, name, rota.Dismissal{WindowFilter: filter})
	if w.did(err, "dismiss %s %v%s from %s to %s", name, filter.Shards, r.TaskID, hourOf(filter.From), hourOf(filter.To)) {
		w.model.dismissals = append(w.model.dismissals, dismissal{picked, len(w.Runs())})
	}
}

func (w *world) editSchedule() {
	name, schedule := oneOf(w.random, pay, fees), oneOf(w.random, hourly, twoHourly)
	w.did(w.Client.Override(w.t.Context(), name, rota.Override{Schedule: schedule}), "set the schedule of %s to %q", name, schedule)
}

func (w *world) nextLayout() []string {
	params, shards := slices.Clone(merchants), w.shardCounts[0]+1
	w.shardCounts = w.shardCounts[1:]
	w.random.Shuffle(len(params), func(i, j int) { params[i], params[j] = params[j], params[i] })
	return params[:shards]
}

func (w *world) resize() {
	if len(w.shardCounts) == 0 {
		w.deploy("nothing")
		return
	}
	spec := w.specs[pay]
	spec.ShardParams = w.nextLayout()
	w.specs[pay] = spec
	w.deploy(fmt.Sprint("pay with ", spec.ShardParams))
}

func (w *world) changeAfter() {
	spec := w.specs[report]
	spec.After, spec.Schedule = oneOf(w.random, []string{pay}, []string{fees}, []string{pay, fees}, nil), ""
	if spec.After == nil {
		spec.Schedule = hourly
		delete(w.model.due, report) // What waited for the upstreams now waits for the next scheduled run.
	}
	w.specs[report] = spec
	w.deploy(fmt.Sprint("report after ", spec.After))
}

// deploy replaces the nodes one by one.
func (w *world) deploy(change string) {
	w.did(nil, "deploy %s", change)
	for _, old := range w.Nodes() {
		w.addNode()
		old.Stop()
	}
	w.awaitDeployed()
}

func (w *world) awaitDeployed() {
	w.WaitUntil("the nodes' specs are stored", func() bool {
		return !slices.ContainsFunc(jobNames, func(name string) bool {
			status := w.status(name)
			declared := &status.Spec
			if status.Declared != nil {
				declared = status.Declared
			}
			want := w.specs[name]
			return !slices.Equal(declared.After, want.After) || !slices.Equal(declared.ShardParams, want.ShardParams) ||
				!slices.Equal(declared.Exclude, want.Exclude)
		})
	})
}

// outage ends with a build that makes an edit which has nothing to do with the missed fires.
func (w *world) outage() {
	w.did(nil, "all nodes stop")
	for _, node := range w.Nodes() {
		node.Stop()
	}
	w.advance(oneOf(w.random, 2, 9))
	spec := w.specs[pay]
	spec.Exclude = append(slices.Clip(spec.Exclude), fmt.Sprintf("%d-12-25", 2040+len(spec.Exclude)))
	w.specs[pay] = spec
	w.addNode()
	w.addNode()
	w.awaitDeployed()
}

// crash kills a node in the middle of runs.
func (w *world) crash() {
	defer w.service.hold()()
	w.advance(oneOf(w.random, 1, 2))
	node := oneOf(w.random, w.Nodes()...)
	w.did(nil, "%s crashes", node)
	node.Crash()
	w.addNode()
}

func (w *world) putTenant() {
	id := fmt.Sprint("tenant-", w.nextTenant)
	if w.nextTenant++; w.did(w.Client.PutTask(w.t.Context(), tenants, job.Task{ID: id, Schedule: hourly}), "submit %s", id) {
		w.tenants = append(w.tenants, id)
	}
}

func (w *world) changeTenants() {
	if len(w.tenants) < 2 {
		w.putTenant()
		return
	}
	ctx, id := w.t.Context(), oneOf(w.random, w.tenants...)
	if w.random.IntN(2) == 0 {
		schedule := oneOf(w.random, hourly, twoHourly)
		w.did(w.Client.PutTask(ctx, tenants, job.Task{ID: id, Schedule: schedule}), "set the schedule of %s to %q", id, schedule)
	} else if w.did(w.Client.CancelTask(ctx, tenants, id), "cancel %s", id) {
		w.tenants = slices.DeleteFunc(w.tenants, func(other string) bool { return other == id })
	}
}
