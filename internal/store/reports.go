package store

import (
	"context"
	"time"
)

// Report is a node's answer to a ping.
type Report struct {
	Wall     time.Time `json:"wall"`
	Problems []string  `json:"problems,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
	// Tasks counts those that it has claimed. A node of format 1 does not say.
	Tasks *int `json:"tasks,omitempty"`
}

// Report stores the node's answer.
func (s *Session) Report(ctx context.Context, report Report) error {
	return s.apply(ctx, putLeased(reportsDir+s.ID(), report))
}

// RequestReports asks every node for a report, and returns the revision at which it did.
func (s *Store) RequestReports(ctx context.Context) (int64, error) {
	return s.conn.Apply(ctx, edit(put(pingKey, struct{}{})).change)
}

// Reports reads the reports that are newer than a revision, by node.
func (s *Store) Reports(ctx context.Context, since int64) (map[string]Report, error) {
	reports := map[string]Report{}
	return reports, s.scan(ctx, reportsDir, func(key string, e Entry) {
		if report, err := decode[Report](key, e); err == nil && e.Revision > since {
			reports[key[len(reportsDir):]] = report
		}
	})
}
