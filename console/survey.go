package console

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota"
)

// look is the one word, and colour, for a shard: its state, or what is wrong with it.
type look string

// looks run from calm to alarming.
var looks = []string{"idle", "waiting", "running", "paused", "retrying", "no node", "blocked", "failed", "overdue", "stuck", "parked", "invalid"}

func (l look) severity() int { return slices.Index(looks, string(l)) }

func (l look) troubled() bool { return l.severity() >= look(rota.ShardRetrying).severity() }

// lookOf shows a shard's health or, if nothing is wrong, what it is doing.
func lookOf(s *rota.ShardStatus) look {
	if s.Health.Severity() > rota.JobPaused.Severity() {
		return look(s.Health)
	}
	return look(s.State)
}

// survey is the whole namespace at one time. It is immutable once made.
type survey struct {
	at time.Time
	// jobs holds queues too, by name.
	jobs   []surveyed
	shards int
	nodes  []nodeLoad
	// events are newest first.
	events []event
}

type surveyed struct {
	*rota.JobStatus
	summary jobSummary
	// text is what a search looks through.
	text string
	// homes go with Shards.
	homes []home
}

// jobSummary is a job in a list.
type jobSummary struct {
	Name        string         `json:"name"`
	Description string         `json:"description,omitempty"`
	Kind        string         `json:"kind"`
	Schedule    string         `json:"schedule,omitempty"`
	TimeZone    string         `json:"timeZone,omitempty"`
	After       []string       `json:"after,omitempty"`
	Health      rota.JobHealth `json:"health"`
	Reasons     []rota.Reason  `json:"reasons,omitempty"`
	OpenWindows int            `json:"openWindows,omitempty"`
	Next        time.Time      `json:"next,omitzero"`
	LastStarted time.Time      `json:"lastStarted,omitzero"`
	Paused      bool           `json:"paused,omitempty"`
	Disputed    bool           `json:"disputed,omitempty"`
	Overridden  bool           `json:"overridden,omitempty"`
	Shards      int            `json:"shards"`
	Looks       map[look]int   `json:"looks"`
	// Error is the start of the worst shard's.
	Error string `json:"error,omitempty"`
}

const kindQueue = "queue"

var kinds = []string{"scheduled", "follow-up", "broadcast", kindQueue}

func summarise(j *rota.JobStatus) jobSummary {
	s := jobSummary{
		Name: j.Spec.Name, Description: clip(j.Spec.Description), Kind: "scheduled", Schedule: j.Spec.Schedule, TimeZone: j.Spec.TimeZone,
		After: j.Spec.After, Health: j.Health, Next: j.Next, Paused: j.Paused, Disputed: j.Disputed, Overridden: len(j.Overridden) > 0,
		Shards: len(j.Shards), Looks: map[look]int{}, OpenWindows: j.OpenWindows,
	}
	for _, r := range j.Reasons {
		r.Shards, r.Text = nil, clip(r.Text) // A list has no room for thousands of shards.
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
	var worst look
	for i := range j.Shards {
		shard := &j.Shards[i]
		look := lookOf(shard)
		if s.Looks[look]++; shard.LastError != "" && look.troubled() && look.severity() > worst.severity() {
			worst, s.Error = look, shard.LastError
		}
		if shard.LastStarted.After(s.LastStarted) {
			s.LastStarted = shard.LastStarted
		}
	}
	s.Error = clip(cmp.Or(j.Invalid, s.Error))
	return s
}

// clip shortens a text for a list.
func clip(text string) string {
	const most = 240
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

func (j *jobSummary) needsAttention() bool {
	return j.Disputed || j.Health.Severity() > rota.JobPaused.Severity()
}

func (v *survey) find(name string) *surveyed {
	i, found := slices.BinarySearchFunc(v.jobs, name, func(j surveyed, name string) int { return strings.Compare(j.Spec.Name, name) })
	if !found {
		return nil
	}
	return &v.jobs[i]
}

func newSurvey(at time.Time, jobs []rota.JobStatus, nodes []rota.NodeStatus) *survey {
	v := &survey{at: at, jobs: make([]surveyed, len(jobs)), nodes: make([]nodeLoad, len(nodes))}
	byLease := map[string]*nodeLoad{}
	for i, n := range nodes {
		v.nodes[i] = nodeLoad{NodeStatus: n, Looks: map[look]int{}, Running: n.RunningTasks}
		if n.Lease != "" {
			byLease[n.Lease] = &v.nodes[i]
		}
	}
	for i := range jobs {
		j := &jobs[i]
		v.jobs[i] = surveyed{j, summarise(j), strings.ToLower(j.Spec.Name + "\n" + j.Spec.Description), make([]home, len(j.Shards))}
		v.shards += len(j.Shards)
		for k := range j.Shards {
			shard := &j.Shards[k]
			v.jobs[i].homes[k] = home{lease: shard.Lease, node: shard.Node}
			if load := byLease[shard.Lease]; load != nil {
				load.Looks[lookOf(shard)]++
				if shard.State == rota.ShardRunning || shard.State == rota.ShardStuck {
					load.Running++
				}
			}
		}
	}
	return v
}

func (s *server) survey(c *call) (*survey, error) {
	return s.surveys.get(s, c, struct{}{}, func(ctx context.Context) (*survey, error) {
		jobs, err := s.client.Jobs(ctx)
		if err != nil {
			return nil, err
		}
		at := s.client.Now()
		nodes, err := s.client.Nodes(ctx)
		if err != nil {
			return nil, err
		}
		v, before := newSurvey(at, jobs, nodes), s.latest.Load()
		v.follow(before)
		s.activity.observe(before, v)
		s.latest.Store(v)
		return v, nil
	})
}
