package console

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota"
)

type statusReply struct {
	Namespace string `json:"namespace"`
	Caller    Caller `json:"caller"`
	// Etcd is "" while etcd answers, and else says what is wrong.
	Etcd string `json:"etcd,omitempty"`
}

// pingTimeout is how soon a page learns that etcd is unreachable.
const pingTimeout = 3 * time.Second

func (s *server) status(c *call) (statusReply, error) {
	_, err := s.pings.get(s, c, struct{}{}, func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		began := s.clock()
		if err := s.client.Ping(ctx); err != nil {
			return struct{}{}, err
		}
		s.answered.Store(&began)
		return struct{}{}, nil
	})
	reply := statusReply{Namespace: s.client.Namespace(), Caller: c.caller}
	if err != nil {
		reply.Etcd = classify(err, http.MethodGet).Text
	}
	return reply, nil
}

type overviewReply struct {
	Jobs   int                   `json:"jobs"`
	Queues int                   `json:"queues"`
	Nodes  int                   `json:"nodes"`
	Paused int                   `json:"paused"`
	Looks  map[displayStatus]int `json:"looks"`
	// Troubled counts the jobs and queues that need attention, and Attention lists the worst few.
	Troubled  int          `json:"troubled"`
	Attention []jobSummary `json:"attention"`
	Coming    []jobSummary `json:"coming"`
	Events    []event      `json:"events"`
}

func (s *server) overview(c *call) (reply overviewReply, _ error) {
	v, err := s.clusterView(c)
	if err != nil {
		return reply, err
	}
	reply.Looks = map[displayStatus]int{}
	var troubled, coming []*jobSummary
	for i := range v.jobs {
		j := &v.jobs[i].summary
		if j.Kind == kindQueue {
			reply.Queues++
		} else {
			reply.Jobs++
		}
		if j.Paused {
			reply.Paused++
		} else if !j.Next.IsZero() {
			coming = append(coming, j)
		}
		if j.needsAttention() {
			troubled = append(troubled, j)
		}
		for shown, n := range j.Looks {
			reply.Looks[shown] += n
		}
	}
	for _, n := range v.nodes {
		if n.Lease != "" && n.Gone.IsZero() {
			reply.Nodes++
		}
	}
	slices.SortStableFunc(troubled, worstFirst)
	slices.SortStableFunc(coming, func(a, b *jobSummary) int { return a.Next.Compare(b.Next) })
	reply.Troubled, reply.Events = len(troubled), pageOf(pageRange{0, 6}, v.events)
	reply.Attention, reply.Coming = summaries(pageRange{0, 8}, troubled), summaries(pageRange{0, 6}, coming)
	return reply, nil
}

type bar struct {
	At        time.Time     `json:"at"`
	Succeeded float64       `json:"succeeded"`
	Failed    float64       `json:"failed"`
	LateMean  time.Duration `json:"lateMean,omitempty"`
	LateMax   time.Duration `json:"lateMax,omitempty"`
	// Partial means that more runs may have ended than are counted.
	Partial bool `json:"partial,omitempty"`
}

type chartReply struct {
	Width time.Duration `json:"width"`
	Bars  []bar         `json:"bars"`
}

// maxHistoryShards is the most shards whose whole history is read for the chart's past.
const maxHistoryShards = 1000

func (s *server) chart(c *call) (chartReply, error) {
	span := spans[cmp.Or(c.choice("span", "5m", "1h", "24h"), "5m")]
	if c.err != nil {
		return chartReply{}, c.err
	}
	v, err := s.clusterView(c)
	if err != nil {
		return chartReply{}, err
	}
	a := &s.activity
	if v.shards <= maxHistoryShards && a.filling.TryLock() {
		defer a.filling.Unlock()
		if a.hasGaps() {
			runs, err := s.client.Runs(c.anonymous, rota.RunFilter{Limit: 1000 * maxHistoryShards})
			if err != nil {
				return chartReply{}, err
			}
			a.fillFromHistory(v, runs)
		}
	}
	return a.chart(v.at, span), nil
}

func (a *activity) hasGaps() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.gaps) > 0
}

func (a *activity) chart(end time.Time, span time.Duration) chartReply {
	a.mu.Lock()
	defer a.mu.Unlock()
	width := span / bars
	reply := chartReply{Width: width}
	for start := end.Truncate(width).Add(width - span); !start.After(end); start = start.Add(width) {
		b := cmp.Or(a.buckets[bucketKey{start.Unix(), width}], &bucket{})
		reply.Bars = append(reply.Bars, bar{
			At: start, Succeeded: math.Round(b.succeeded*100) / 100, Failed: math.Round(b.failed*100) / 100,
			LateMean: b.lateSum / time.Duration(max(b.lateRuns, 1)), LateMax: b.lateMax, Partial: b.covered < min(width, end.Sub(start)),
		})
	}
	return reply
}

type nodesReply struct {
	Nodes []nodeLoad `json:"nodes"`
}

func (s *server) nodes(c *call) (nodesReply, error) {
	v, err := s.clusterView(c)
	if err != nil {
		return nodesReply{}, err
	}
	return nodesReply{v.nodes}, nil
}

type auditReply struct {
	Total   int               `json:"total"`
	Entries []rota.AuditEntry `json:"entries"`
}

func (s *server) audit(c *call) (auditReply, error) {
	matches, paging := c.search(), c.pageRange()
	if c.err != nil {
		return auditReply{}, c.err
	}
	trail, err := s.auditLogs.get(s, c, struct{}{}, s.client.Audit)
	trail = slices.DeleteFunc(slices.Clone(trail), func(e rota.AuditEntry) bool {
		return !matches(strings.ToLower(strings.Join([]string{e.Actor, e.Action, e.Target, e.Detail}, "\n")))
	})
	return auditReply{len(trail), pageOf(paging, trail)}, err
}
