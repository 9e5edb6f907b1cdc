package simulation

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

const mostShards = 24

// scenario is what a seed fixes at the outset.
type scenario struct {
	spec, queue job.Spec
	ttl         time.Duration
	// skew bounds each clock's error. latency is a write's least, even once calm.
	skew, latency time.Duration
	// poison makes shard 0 kill its process.
	// poisonTask adds a task that does.
	poison, poisonTask bool
	// wide gives the job enough shards to pack their records, and quick runs.
	wide bool
	// resets allows Reset commands, which waive promises.
	resets bool
	// deploys fixes parked runs by a new build, and not by a command.
	deploys bool
	build   string
	// followed makes runs leave receipts.
	followed bool
	// streams makes shard 0 run without end during a resize.
	streams bool
}

func (w *world) anySchedule() string {
	return pick(w, "@every 500ms", "@every 1s", "@every 3s", "@every 7s", "@every 45s", "0/5 * * * * ?",
		"1,2,3,20,41 * * * * ?", "@delay 2s", "@delay 6s", "@at 2027-03-01T12:00:09Z", "@at 2027-03-01T11:00:00Z")
}

func (w *world) begin() {
	const s, ms = time.Second, time.Millisecond
	w.scenario = scenario{
		spec: job.Spec{
			Name: jobName, Schedule: w.anySchedule(), Shards: 1 + w.rand.IntN(3), Strategy: rotating,
			CatchUp:    pick(w, job.CatchUpOnce, job.CatchUpAll, job.CatchUpNone),
			AtMostOnce: w.oneIn(4), CancelOverrun: w.oneIn(5), Paused: w.oneIn(30),
			Retries: pick(w, 0, 0, 1, 3), Backoff: job.Backoff{Min: 300 * ms}, Timeout: pick(w, 0, 0, 0, 2*s),
			MaxLateness: pick(w, 0, 0, 0, 300*ms, 4*s), Jitter: pick(w, 0, 0, 0, 400*ms, 4*s),
			MaxPerNode: pick(w, 0, 0, 1, 2),
		},
		ttl: pick(w, 3*s, 5*s), skew: pick(w, 0, 200*ms, 3*s), latency: pick(w, ms, ms, ms, 50*ms, 700*ms, 2500*ms),
		poison: w.oneIn(15), resets: w.oneIn(10), deploys: w.oneIn(4), build: "v1", followed: w.oneIn(2),
		streams: w.oneIn(5), poisonTask: w.oneIn(12), wide: w.oneIn(12),
		queue: job.Spec{
			Name: queueName, Schedule: "@manual", Shards: partitions, Strategy: rotating, MaxPerNode: pick(w, 1, 3),
			Retries: pick(w, 0, 2), Backoff: job.Backoff{Min: 300 * ms}, Timeout: pick(w, 0, 2*s),
		},
	}
	if w.poisonTask {
		w.queue.MaxPerNode, w.queue.Timeout = 4, 0 // So that innocent tasks are running when it crashes.
	}
	if w.wide {
		w.spec = job.Spec{Name: jobName, Schedule: "@every 3s", Shards: mostShards, Strategy: rotating, CatchUp: w.spec.CatchUp}
		w.poison, w.followed, w.latency = false, false, min(w.latency, 50*ms)
		w.after(9*s+w.upTo(3*s), nil, w.crash)
	}
	if w.spec.AtMostOnce && w.spec.MaxLateness > 0 {
		// A run may wait for two writes and a slot; a limit below that skips them all.
		w.spec.MaxLateness += 4 * w.latency
	}
	w.logf("ttl %v, skew %v, latency %v, poison %v", w.ttl, w.skew, w.latency, w.poison)
	for range 2 + w.rand.IntN(2) {
		w.boot()
	}
	storm := 25 * s
	if w.poison || w.poisonTask {
		storm = 70 * s
	}
	w.submitTasks(storm)
	for range w.rand.IntN(10) {
		w.after(w.upTo(storm), nil, w.fault)
	}
	for range w.rand.IntN(7) {
		w.after(w.upTo(storm), nil, w.operate)
	}
	for range pick(w, 0, 2, 6) {
		w.after(w.upTo(storm), nil, w.ask)
	}
	w.after(storm+ms, nil, w.calmDown)
}

func (w *world) crash() {
	if len(w.nodes) > 0 {
		pick(w, w.nodes...).exit("crashes")
	}
}

func (w *world) fault() {
	if len(w.nodes) == 0 {
		return
	}
	w.totals.Faults++
	n, span := pick(w, w.nodes...), w.upTo(2*w.ttl)
	switch w.rand.IntN(7) {
	case 0:
		n.exit("crashes")
	case 1:
		n.drain()
	case 2:
		w.logf("%s freezes for %v", n.name, span)
		n.frozenUntil = max(n.frozenUntil, w.now+span)
	case 3:
		w.logf("%s is cut off for %v", n.name, span)
		n.cutUntil = max(n.cutUntil, w.now+span)
	case 4:
		w.logf("%s's watch stalls for %v", n.name, span)
		n.stalledUntil = max(n.stalledUntil, w.now+span)
	case 5:
		w.logf("etcd is out of reach for %v", span)
		for _, n := range w.nodes {
			n.cutUntil = max(n.cutUntil, w.now+span)
		}
	case 6:
		n.skew = w.upTo(2*w.skew) - w.skew
		w.logf("%s's clock steps to %v off", n.name, n.skew)
		w.after(0, n, n.shards.StepAll)
	}
}

// operate does what an operator or a deploy might, by a clock of its own.
func (w *world) operate() {
	e := &w.etcd
	if e.job == nil {
		return
	}
	j, now := e.job.Record, w.time().Add(w.upTo(2*w.skew)-w.skew)
	switch w.rand.IntN(11) {
	case 0:
		e.putJob(j.Pause(now))
		w.after(w.upTo(8*time.Second), nil, w.resume)
	case 1, 2:
		e.putJob(j.WithOverride(jobstate.RawSpec{"schedule": mustJSON(w.anySchedule())}, now))
	case 3, 4, 5:
		w.resize()
	case 6:
		j.Deleting = true
		e.putJob(j)
	case 7:
		w.logf("the plan is shuffled")
		w.rotation++
	case 8:
		j, _ = j.PauseShard(w.rand.IntN(e.job.parsed.Spec.Shards), now) // It is far from the limit.
		e.putJob(j)
		if w.oneIn(2) {
			w.after(w.upTo(8*time.Second), nil, w.resume)
		} else {
			w.after(w.upTo(2*time.Second), nil, w.resize) // The pause lasts until the faults have stopped.
		}
	default:
		kind := pick(w, scheduler.Kill, scheduler.Kill, scheduler.Unpark)
		if w.resets {
			kind = scheduler.Reset
		}
		e.putCommand(w.rand.IntN(e.job.parsed.Spec.Shards), kind)
	}
}

// resize changes the code, which reaches each node at a time of its own.
func (w *world) resize() {
	w.spec.Shards = 1 + w.rand.IntN(4)
	if w.wide {
		w.spec.Shards += mostShards - 4
	}
	for _, n := range w.nodes {
		w.after(w.upTo(pick(w, 0, 0, 2*time.Second)), n, func() {
			s := n.session
			s.call(0, func() { w.etcd.declare(s.lease, w.page()) }, func() {})
		})
	}
}

// page returns what the code declares.
func (w *world) page() []byte {
	specs := map[string]jobstate.Spec{jobName: {Spec: w.spec.WithDefaults()}, queueName: {Spec: w.queue.WithDefaults(), Queue: true}}
	if w.followed {
		specs[followUpName] = jobstate.Spec{Spec: job.Spec{Name: followUpName, After: []string{jobName}}.WithDefaults()}
	}
	return mustJSON(specs)
}

// resume ends one pause, with or without catching up.
func (w *world) resume() {
	j := w.etcd.job
	if j == nil {
		return
	}
	if j.Paused() {
		w.etcd.putJob(j.Resume(w.time(), w.oneIn(2)))
	} else if i := slices.IndexFunc(j.ShardPauses, func(p jobstate.Pause) bool { return p.To.IsZero() }); i >= 0 {
		w.etcd.putJob(j.ResumeShard(j.ShardPauses[i].Shard, w.time(), w.oneIn(2)))
	}
}

func (w *world) calmDown() {
	w.logf("the faults stop")
	w.calm = true
	if w.deploys {
		w.build = "v2"
		for _, n := range w.nodes {
			n.drain()
		}
	}
	w.awaitRecovery(w.now)
}

// awaitRecovery ends the simulation once all is well, which must not take for ever.
func (w *world) awaitRecovery(since time.Duration) {
	if j := w.etcd.job; j != nil && (j.Paused() || w.othersRun(since)) {
		w.resume()
	}
	for i := range w.etcd.records {
		if w.etcd.records[i].State == scheduler.Parked && !w.deploys && w.etcd.commands[i].Revision == 0 {
			w.etcd.putCommand(i, scheduler.Unpark)
		}
	}
	switch problem := cmp.Or(w.problem(since), w.taskProblem(since)); {
	case problem == "":
		w.events = nil
	case w.now-since > 15*time.Minute: // CatchUpAll may have a backlog to clear at two slow writes a run.
		w.failf("liveness: %s", problem)
	default:
		w.after(time.Second, nil, func() { w.awaitRecovery(since) })
	}
}

// othersRun reports whether the shards with no pause of their own have run again. They
// must, even if a resize waits for a paused one.
func (w *world) othersRun(since time.Duration) bool {
	j := w.etcd.job
	paused := j.PausedShards(j.parsed.Spec.Shards)
	for i := range j.parsed.Spec.Shards {
		last := w.checker.latest[i]
		if !slices.Contains(paused, i) && !j.oneOff() && (last == nil || last.started <= since) {
			return false
		}
	}
	return true
}

func (w *world) problem(since time.Duration) string {
	e := &w.etcd
	if e.job == nil || e.job.Resizing || e.job.Deleting || e.job.parsed.Spec.Shards != w.spec.Shards || len(e.plan) < w.spec.Shards {
		return "the job is not in its final form"
	}
	if len(e.requests) > 0 {
		return "a request is still stored"
	}
	for i := range e.job.parsed.Spec.Shards {
		r := &e.records[i]
		owner := slices.IndexFunc(w.nodes, func(n *node) bool { return n.session.lease == r.Owner && e.registered(r.Owner) })
		switch {
		case owner < 0 || r.Owner != e.plan[i]:
			return "a shard is not with its planned node"
		case e.commands[i].Revision != 0:
			return "a command is still waiting"
		case len(w.checker.requested[i]) > 0:
			return "a requested run was never made"
		case r.Next.IsZero() && e.job.oneOff():
			if w.nodes[owner].session.writing[i] != nil {
				return "a shard with nothing to run keeps writing"
			}
		case w.checker.shards[i].last == nil || w.checker.shards[i].last.started <= since:
			return "a shard does not run"
		}
	}
	return ""
}

func mustJSON(v any) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
