package leader

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

const (
	// assumedRoom is how many bytes one pass may add without asking etcd, unless the last had no room.
	assumedRoom = 256 << 10
	// readmitEvery is how often a spec that had no room is tried again.
	readmitEvery = 5 * time.Second
	// reinspectEvery is how often a resize is inspected for no other reason. No node watches
	// shards' records, so no event says that a shard has begun or ceased to postpone it.
	reinspectEvery = time.Second
	// maxJoinWait is the longest that a plan waits for nodes that are joining.
	maxJoinWait = 500 * time.Millisecond
)

// backend is the reconciler's I/O. See etcdBackend.
type backend interface {
	jobRemoved(ctx context.Context) (lastDeclared int64, _ error)
	room(ctx context.Context) int64
	read(ctx context.Context, in *reconcile.Inspection) error
	apply(ctx context.Context, edits []reconcile.Edit, problems map[string]error) (revision int64, _ error)

	Refuse(job string, why error)
	Refused(ctx context.Context) []string
	RemoveRefusal(ctx context.Context, job string)
}

// reconciler is the loop around reconcile.Reconcile.
type reconciler struct {
	Config
	backend  backend
	decoded  *jobCache
	snapshot reconcile.Snapshot

	// changed means that specs and plans need another pass.
	changed bool
	// planned and declared are the plan and the declarations of the last such pass.
	planned  sharding.Plan
	declared map[string]reconcile.Declaration
	// readmit is set if that pass refused a spec, and fires when it is time to try again.
	readmit <-chan time.Time
	// lastJoin is when a node last joined. It is zero if one has left or begun to drain since.
	lastJoin time.Time

	// inspect holds the jobs to inspect in the next pass, and inspectLater those that join
	// them when reinspect fires.
	inspect, inspectLater map[string]struct{}
	reinspect             <-chan time.Time
}

func newReconciler(config Config, decoded *jobCache, b backend) *reconciler {
	return &reconciler{
		Config: config, backend: b, decoded: decoded, inspect: map[string]struct{}{}, inspectLater: map[string]struct{}{},
		snapshot: reconcile.Snapshot{Strategies: config.Strategies, HoldSpecs: config.HoldSpecs > 0},
	}
}

func (r *reconciler) run(ctx context.Context, cluster, pages feed) {
	defer cluster.Close()
	defer pages.Close()
	holdEnds := time.After(r.HoldSpecs)
	// A pass waits until the feeds have reached these revisions.
	var written, declared int64
	var writeTimeout, joinTimeout <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-holdEnds:
			r.snapshot.HoldSpecs, r.changed = false, true
		case <-writeTimeout:
			written = 0 // A removal of nothing never comes back through the feed.
		case <-r.reinspect:
			maps.Copy(r.inspect, r.inspectLater)
			clear(r.inspectLater)
		case <-r.readmit:
			r.changed = true
		case <-joinTimeout:
		case <-cluster.Ready():
		case <-pages.Ready():
		}
		fromCluster, fromPages := cluster.Take(), pages.Take()
		r.observe(fromPages)
		var err error
		// The two watches race. A removed job must not be created again from a withdrawn declaration.
		if r.observe(fromCluster) {
			if declared, err = r.backend.jobRemoved(ctx); err != nil {
				return
			}
		}
		if fromPages.Revision < max(declared, 1) || fromCluster.Revision < max(written, 1) {
			continue
		}
		if wait := r.joinWait(); wait > 0 && r.changed {
			joinTimeout = time.After(wait)
			continue
		}
		if written, err = r.pass(ctx); err != nil {
			return
		}
		writeTimeout = nil
		if written != 0 {
			writeTimeout = time.After(time.Second)
		}
	}
}

// observe takes in an update, and notes the work that it calls for.
func (r *reconciler) observe(u store.Update) (jobRemoved bool) {
	s := &r.snapshot
	if joined, left := observe(s, u, r.decoded); left {
		r.lastJoin = time.Time{}
	} else if joined {
		r.lastJoin = time.Now()
	}
	r.changed = r.changed || len(u.Jobs)+len(u.Nodes)+len(u.Pages) > 0
	for name, entry := range u.Plans {
		// The leader's own plan is not a change. A strategy with random answers would never rest.
		planned := r.planned[name]
		r.changed = r.changed || !entry.Exists() || planned == nil || !slices.Equal(reconcile.FitPlan(s.Plans[name], len(planned)), planned)
	}
	for name := range u.Jobs {
		var problem error
		if j := s.Jobs[name]; j == nil {
			jobRemoved = true
		} else if j.Corrupt != nil {
			problem = fmt.Errorf("%w: %w", store.ErrCorrupt, j.Corrupt)
		}
		r.Warnings.Set(jobTopic(name), problem)
		r.inspect[name] = struct{}{}
	}

	// Resizes and deletions wait for requests to end and for owners to go.
	for id := range u.Requests {
		r.inspect[id.Job] = struct{}{}
	}
	for id := range u.Released {
		r.inspect[id.Job] = struct{}{}
	}
	if u.Relisted || len(u.Nodes) > 0 {
		for name, j := range s.Jobs {
			if j.Resizing || j.Deleting {
				r.inspect[name] = struct{}{}
			}
		}
	}
	return jobRemoved
}

func jobTopic(name string) string { return fmt.Sprintf("%sjob %q", topic, name) }

// joinWait returns how much longer to wait for a node that is still declaring its jobs or,
// while a fleet starts, for more nodes. Planning for them together saves a hand-over, so
// that wait grows with the number of jobs.
func (r *reconciler) joinWait() time.Duration {
	switch members := &r.snapshot.Members; {
	case members.PagesMissing():
		return time.Until(r.lastJoin.Add(maxJoinWait))
	case r.Starting && r.planned == nil:
		return time.Until(r.lastJoin.Add(min(time.Duration(members.DistinctPages())*time.Millisecond, maxJoinWait)))
	default:
		return 0
	}
}

// pass reads, decides and writes once. It returns the revision of its last write, or 0.
func (r *reconciler) pass(ctx context.Context) (written int64, err error) {
	s := &r.snapshot
	s.OnlyInspections, r.changed = !r.changed, false
	// problems has an entry for each inspected job, which is nil if all went well.
	problems := map[string]error{}
	for name := range r.inspect {
		if in := s.Inspect(name); in != nil {
			problems[name] = r.read(ctx, in)
		}
	}
	r.inspect = map[string]struct{}{} // A cleared map would be as slow to range over as it was at its largest.
	edits := r.decide(ctx)
	s.Inspections = nil
	if written, err = r.backend.apply(ctx, edits, problems); err != nil {
		return 0, err
	}
	for name, problem := range problems {
		r.Warnings.Set(jobTopic(name), problem)
		if problem != nil || !s.Jobs[name].Deleting {
			if len(r.inspectLater) == 0 {
				r.reinspect = time.After(reinspectEvery)
			}
			r.inspectLater[name] = struct{}{}
		}
	}
	return written, nil
}

// read adds an inspection to the snapshot, unless a read fails. It also returns an error
// if a corrupt record postpones a resize.
func (r *reconciler) read(ctx context.Context, in *reconcile.Inspection) error {
	if err := r.backend.read(ctx, in); err != nil {
		return err
	}
	r.snapshot.Inspections = append(r.snapshot.Inspections, in)
	for i := range in.Shards {
		if err := in.Shards[i].Err; err != nil && !in.Job.Deleting {
			return err
		}
	}
	return nil
}

// decide calls Reconcile, and tells operators of the problems that it found.
func (r *reconciler) decide(ctx context.Context) []reconcile.Edit {
	s := &r.snapshot
	s.Now, s.Room, s.RoomIsGuess = r.Now(), assumedRoom, true
	if r.readmit != nil {
		s.Room = 0
	}
	result := reconcile.Reconcile(s)
	if result.MeasureRoom {
		s.Room, s.RoomIsGuess = r.backend.room(ctx), false
		s.Now = r.Now()
		result = reconcile.Reconcile(s)
	}
	if s.OnlyInspections {
		return result.Edits
	}
	if result.Plan != nil {
		r.planned = result.Plan
		r.Warnings.Set(topic+"placement", result.PlanError)
	}

	// A refusal is about one spec, so it goes when the nodes declare another.
	declared := s.Members.Declarations()
	for _, name := range r.backend.Refused(ctx) {
		if was, ok := r.declared[name]; ok && !bytes.Equal(was.Spec, declared[name].Spec) {
			r.backend.RemoveRefusal(ctx, name)
		}
	}
	r.declared, r.readmit = declared, nil
	for name, size := range result.NoRoom {
		r.backend.Refuse(name, fmt.Errorf("its declared spec cannot be stored: %w: it needs %s", store.ErrFull, quota.Text(size)))
		r.readmit = time.After(readmitEvery)
	}
	return result.Edits
}
