package console

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota"
)

// displayStatus is the one word, and colour, for a shard: its state, or what is wrong with it.
type displayStatus string

// displayStatuses are ordered from best to worst.
var displayStatuses = []string{"idle", "waiting", "running", "paused", "retrying", "no node", "blocked", "failed", "overdue", "stuck", "parked", "invalid"}

func (l displayStatus) severity() int { return slices.Index(displayStatuses, string(l)) }

func (l displayStatus) troubled() bool {
	return l.severity() >= displayStatus(rota.ShardRetrying).severity()
}

// displayStatusOf shows a shard's health or, if nothing is wrong, what it is doing.
func displayStatusOf(s *rota.ShardStatus) displayStatus {
	if s.Health.Severity() > rota.JobPaused.Severity() {
		return displayStatus(s.Health)
	}
	return displayStatus(s.State)
}

// clusterView is the whole namespace at one time. It is immutable once made.
type clusterView struct {
	at time.Time
	// jobs holds queues too, by name.
	jobs   []viewedJob
	shards int
	nodes  []nodeLoad
	// events are newest first.
	events []event
}

type viewedJob struct {
	*rota.JobStatus
	summary jobSummary
	// text is what a search looks through.
	text string
	// owners has an entry for each of Shards.
	owners []lastOwner
}

// jobSummary is a job in a list.
type jobSummary struct {
	Name        string                `json:"name"`
	Description string                `json:"description,omitempty"`
	Kind        string                `json:"kind"`
	Schedule    string                `json:"schedule,omitempty"`
	TimeZone    string                `json:"timeZone,omitempty"`
	After       []string              `json:"after,omitempty"`
	Health      rota.JobHealth        `json:"health"`
	Reasons     []rota.Reason         `json:"reasons,omitempty"`
	OpenWindows int                   `json:"openWindows,omitempty"`
	Next        time.Time             `json:"next,omitzero"`
	LastStarted time.Time             `json:"lastStarted,omitzero"`
	Paused      bool                  `json:"paused,omitempty"`
	Disputed    bool                  `json:"disputed,omitempty"`
	Overridden  bool                  `json:"overridden,omitempty"`
	Shards      int                   `json:"shards"`
	Looks       map[displayStatus]int `json:"looks"`
	// Error is the start of the worst shard's error.
	Error string `json:"error,omitempty"`
}

const kindQueue = "queue"

var kinds = []string{"scheduled", "follow-up", "broadcast", kindQueue}

func summarise(j *rota.JobStatus) jobSummary {
	s := jobSummary{
		Name: j.Spec.Name, Description: truncate(j.Spec.Description), Kind: "scheduled", Schedule: j.Spec.Schedule, TimeZone: j.Spec.TimeZone,
		After: j.Spec.After, Health: j.Health, Next: j.Next, Paused: j.Paused, Disputed: j.Disputed, Overridden: len(j.Overridden) > 0,
		Shards: len(j.Shards), Looks: map[displayStatus]int{}, OpenWindows: j.OpenWindows,
	}
	for _, r := range j.Reasons {
		r.Shards, r.Text = nil, truncate(r.Text) // A list has no room for thousands of shards.
		s.Reasons = append(s.Reasons, r)
	}
	switch {
	case j.Queue:
		s.Kind = kindQueue
	case j.Spec.Broadcast:
		s.Kind = "broadcast"
	case len(j.Spec.After) > 0:
		s.Kind = "follow-up"
	}
	var worst displayStatus
	for i := range j.Shards {
		shard := &j.Shards[i]
		shown := displayStatusOf(shard)
		s.Looks[shown]++
		if shard.LastError != "" && shown.troubled() && shown.severity() > worst.severity() {
			worst, s.Error = shown, shard.LastError
		}
		if shard.LastStarted.After(s.LastStarted) {
			s.LastStarted = shard.LastStarted
		}
	}
	s.Error = truncate(cmp.Or(j.Invalid, s.Error))
	return s
}

// truncate shortens a text for a list.
func truncate(text string) string {
	const most = 240
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

func (j *jobSummary) needsAttention() bool {
	return j.Disputed || j.Health.Severity() > rota.JobPaused.Severity()
}

func (v *clusterView) find(name string) *viewedJob {
	i, found := slices.BinarySearchFunc(v.jobs, name, func(j viewedJob, name string) int { return strings.Compare(j.Spec.Name, name) })
	if !found {
		return nil
	}
	return &v.jobs[i]
}

func newClusterView(at time.Time, jobs []rota.JobStatus, nodes []rota.NodeStatus) *clusterView {
	v := &clusterView{at: at, jobs: make([]viewedJob, len(jobs)), nodes: make([]nodeLoad, len(nodes))}
	byLease := map[string]*nodeLoad{}
	for i, n := range nodes {
		v.nodes[i] = nodeLoad{NodeStatus: n, Looks: map[displayStatus]int{}, Running: n.RunningTasks}
		if n.Lease != "" {
			byLease[n.Lease] = &v.nodes[i]
		}
	}
	for i := range jobs {
		j := &jobs[i]
		v.jobs[i] = viewedJob{j, summarise(j), strings.ToLower(j.Spec.Name + "\n" + j.Spec.Description), make([]lastOwner, len(j.Shards))}
		v.shards += len(j.Shards)
		for k := range j.Shards {
			shard := &j.Shards[k]
			v.jobs[i].owners[k] = lastOwner{lease: shard.Lease, node: shard.Node}
			if load := byLease[shard.Lease]; load != nil {
				load.Looks[displayStatusOf(shard)]++
				if shard.State == rota.ShardRunning || shard.State == rota.ShardStuck {
					load.Running++
				}
			}
		}
	}
	return v
}

func (s *server) clusterView(c *call) (*clusterView, error) {
	return s.clusterViews.get(s, c, struct{}{}, func(ctx context.Context) (*clusterView, error) {
		jobs, err := s.client.Jobs(ctx)
		if err != nil {
			return nil, err
		}
		at := s.client.Now()
		nodes, err := s.client.Nodes(ctx)
		if err != nil {
			return nil, err
		}
		v, before := newClusterView(at, jobs, nodes), s.latest.Load()
		v.recordChanges(before)
		s.activity.observe(before, v)
		s.latest.Store(v)
		return v, nil
	})
}
