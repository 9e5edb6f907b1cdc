package store

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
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
	_, err := s.apply(ctx, change{ops: []op{{putLeased, reportsDir + s.id, encode(report)}}})
	return err
}

// Ping asks every node for a report, and returns the revision at which it did.
func (s *Store) Ping(ctx context.Context) (int64, error) {
	resp, err := s.txn(ctx, writing, clientv3.OpPut(s.prefix+pingKey, "{}"))
	if err != nil {
		return 0, err
	}
	return resp.Header.Revision, nil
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

// Member is one etcd endpoint's account of itself.
type Member struct {
	Endpoint, Version string
	// Alarms include NOSPACE, and that the member has no leader.
	Alarms []string
	Err    error
}

// Members asks each of the client's endpoints, once.
func (s *Store) Members(ctx context.Context) []Member {
	endpoints := s.client.Endpoints()
	members, done := make([]Member, len(endpoints)), make(chan struct{})
	for i, endpoint := range endpoints {
		go func() {
			defer func() { done <- struct{}{} }()
			status, err := s.client.Status(ctx, endpoint)
			answer := (*etcdserverpb.StatusResponse)(status)
			members[i] = Member{endpoint, answer.GetVersion(), answer.GetErrors(), err}
		}()
	}
	for range endpoints {
		<-done
	}
	return members
}
