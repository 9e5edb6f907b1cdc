package operations

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 2, "how many seeds to try")
	steps     = flag.Int("steps", 20, "how many operations to make for each seed")
	patience  = flag.Duration("patience", 30*time.Second, "how long the cluster may disagree with the model while it starts no new run")
)

// start is half past an hour, as the clock is after every step. All schedules fire on the
// hour, so nothing fires unless a step moves the clock.
var start = time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC)

func TestRandomOperations(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			for range *steps {
				w.step()
				w.verify()
			}
			w.repair()
		})
	}
}

// world is one cluster, and what the test has done to it.
type world struct {
	*rotatest.Cluster
	t      *testing.T
	seed   uint64
	random *rand.Rand
	log    []string

	service *service
	model   *model
	// specs is what the next node declares.
	specs map[string]job.Spec
	// shardCounts holds those that "pay" has yet to have. None comes twice, so the count tells a layout.
	shardCounts []int
	// tenants are the recurring tasks that have not been cancelled, of nextTenant in all.
	tenants    []string
	nextTenant int
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), service: newService()}
	w.shardCounts = w.random.Perm(len(merchants))
	catchUp := []job.CatchUp{job.CatchUpOnce, job.CatchUpAll}[seed%2]
	w.specs = map[string]job.Spec{
		pay:    {Name: pay, Schedule: hourly, CatchUp: catchUp, ShardParams: w.nextLayout()},
		fees:   {Name: fees, Schedule: hourly, Shards: 2, Supersede: seed/2%2 == 1},
		report: {Name: report, After: []string{pay}, Shards: 2},
	}
	w.model = newModel(catchUp, w.specs[fees].Supersede)
	w.Cluster = rotatest.Options{Time: start, Patience: *patience}.Start(t, 0, nil)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("steps:\n%s\nreplay: go test ./integration/operations -seed %d -seeds 1 -steps %d", strings.Join(w.log, "\n"), seed, *steps)
		}
	})
	w.addNode()
	w.addNode()
	w.putTenant()
	return w
}

func (w *world) addNode() { w.AddWith(w.service.setup(w.specs), nil) }

// did notes an operation. Rota may refuse one, but must then not have made it.
func (w *world) did(err error, format string, args ...any) (made bool) {
	line := fmt.Sprintf("%3d  %s  ", len(w.log), w.Now().Format("Jan 2 15h")) + fmt.Sprintf(format, args...)
	if err != nil {
		line += ", refused: " + err.Error()
	}
	w.log = append(w.log, line)
	return err == nil
}

// verify waits until the cluster is at rest and agrees with the model.
func (w *world) verify() {
	w.t.Helper()
	w.await(w.model.check)
}

// await fails the test once the check fails and the cluster has stalled. A day's catch-up
// may take any time on a busy machine, as long as it goes on.
func (w *world) await(check func(*observation) error) {
	w.t.Helper()
	// A look reads every job and replays every run, so it gets about a third of the time at most.
	var looked time.Time
	for runs, grew := 0, time.Now(); ; time.Sleep(min(max(25*time.Millisecond, 2*time.Since(looked)), time.Second)) {
		looked = time.Now()
		seen, err := w.observe()
		if err == nil {
			err = check(seen)
		}
		if err == nil {
			return
		} else if now := w.distinctRuns(); now > runs {
			runs, grew = now, time.Now()
		} else if time.Since(grew) > *patience {
			w.t.Fatalf("after step %d: %v", len(w.log)-1, err)
		}
	}
}

// distinctRuns counts run IDs, so that a run that is repeated for ever is no progress.
func (w *world) distinctRuns() int {
	ids := map[string]bool{}
	for _, run := range w.Runs() {
		ids[run.ID] = true
	}
	return len(ids)
}

// observation is what the handlers saw, and what Rota then said.
type observation struct {
	runs       []rotatest.Run
	status     map[string]rota.JobStatus
	open       map[string][]rota.OpenRange
	violations []string
}

// observe returns an error unless nothing ran while it looked.
func (w *world) observe() (*observation, error) {
	seen := &observation{runs: w.Runs(), status: map[string]rota.JobStatus{}, open: map[string][]rota.OpenRange{}}
	live := w.Nodes()
	if i := slices.IndexFunc(seen.runs, func(r rotatest.Run) bool { return !r.Ended && slices.Contains(live, r.Node) }); i >= 0 {
		return nil, fmt.Errorf("%s has not ended", seen.runs[i].ID)
	}
	jobs, err := w.Client.Jobs(w.t.Context())
	for _, status := range jobs {
		name := status.Spec.Name
		if seen.status[name] = status; err == nil {
			seen.open[name], err = w.Client.OpenWindows(w.t.Context(), name, rota.WindowFilter{})
		}
	}
	if err == nil && len(w.Runs()) != len(seen.runs) {
		return nil, fmt.Errorf("runs keep starting, such as %s", w.Runs()[len(seen.runs)].ID)
	}
	seen.violations = w.service.violations()
	return seen, err
}

// repair does what an operator would after an incident. Nothing may then be missing.
func (w *world) repair() {
	w.t.Helper()
	w.service.fixAll()
	for _, name := range jobNames {
		w.resume(name)
	}
	w.verify()
	w.advance(2)
	w.verify()
	w.await(func(seen *observation) error {
		for _, name := range slices.Concat(jobNames, []string{tenants}) {
			if len(seen.open[name]) > 0 && len(seen.status[name].Requests) == 0 {
				_, err := w.Client.Rerun(w.t.Context(), name, rota.Rerun{Failed: true})
				w.did(err, "rerun what failed of %s", name)
			}
			if health := seen.status[name].Health; health != rota.JobOK {
				return fmt.Errorf("%s is still %s, with %+v open", name, health, seen.open[name])
			}
		}
		return w.model.check(seen)
	})
}
