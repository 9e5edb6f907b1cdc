package leader

import (
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/job"
)

// inheritedZone returns what a job's Timeline.Zone should be. find returns nil for an unknown job.
func inheritedZone(name string, find func(name string) *jobView) (string, error) {
	view := find(name)
	if view == nil || len(view.Spec.After) == 0 || view.Spec.TimeZone != "" {
		return "", nil
	}
	zone, known, err := flow.Zone(name, func(name string) (flow.Vertex, bool) {
		v := find(name)
		if v == nil || v.corrupt {
			return flow.Vertex{}, false
		}
		return flow.Vertex{Spec: job.Spec{After: v.Spec.After, TimeZone: v.Spec.TimeZone}}, true
	})
	if err == nil && !known {
		return view.Zone, nil // Reruns keep their zone when the upstream is deleted.
	}
	return zone, err
}

// zoneOf is inheritedZone among the leader's jobs. A conflict shows in the job's health.
func (l *leader) zoneOf(name string) string {
	zone, _ := inheritedZone(name, func(name string) *jobView {
		if j := l.jobs[name]; j != nil {
			return &j.view
		}
		return nil
	})
	return zone
}
