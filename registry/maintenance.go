package registry

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Size is how much one etcd member stores, in bytes.
type Size struct {
	// File includes free pages. Quota is 0 if the member does not tell it.
	File, InUse, Quota int64
	// Alarm means that etcd has reached its quota and refuses writes.
	Alarm bool
}

// Size asks one member, with one try. Some versions of etcd tell only root, and give
// other users rpctypes.ErrPermissionDenied.
func (c *Conn) Size(ctx context.Context) (Size, error) {
	status, err := c.status(ctx)
	size := Size{File: status.GetDbSize(), InUse: status.GetDbSizeInUse()}
	size.Alarm = slices.ContainsFunc(status.GetErrors(), func(e string) bool { return strings.Contains(e, "NOSPACE") })
	// A program may build with a client before 3.6, whose type has no such field.
	if told, ok := any(status).(interface{ GetDbSizeQuota() int64 }); ok {
		size.Quota = max(told.GetDbSizeQuota(), 0)
	}
	return size, rpctypes.Error(err)
}

func (c *Conn) status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	if conn := c.client.ActiveConnection(); conn != nil {
		// The client's own Status dials again for each call.
		return clientv3.RetryMaintenanceClient(c.client, conn).Status(ctx, &etcdserverpb.StatusRequest{})
	}
	status, err := c.client.Status(ctx, "") // A client inside an embedded etcd dials nothing.
	return (*etcdserverpb.StatusResponse)(status), err
}

// Member is what one etcd endpoint says about itself.
type Member struct {
	Endpoint, Version string
	// Alarms include NOSPACE, and that the member has no leader.
	Alarms []string
	Err    error
}

// Members asks each of the client's endpoints, with one try.
func (c *Conn) Members(ctx context.Context) []Member {
	endpoints := c.client.Endpoints()
	members := make([]Member, len(endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range endpoints {
		asking.Go(func() {
			status, err := c.client.Status(ctx, endpoint)
			answer := (*etcdserverpb.StatusResponse)(status)
			members[i] = Member{endpoint, answer.GetVersion(), answer.GetErrors(), err}
		})
	}
	asking.Wait()
	return members
}

// Compact drops all of etcd's history before a revision, and waits until the space is free.
// It returns rpctypes.ErrCompacted if that history has gone already. It makes one try.
func (c *Conn) Compact(ctx context.Context, revision int64) error {
	waitCtx, cancel := context.WithTimeout(ctx, 30*time.Second) // The member may be frozen.
	defer cancel()
	_, err := c.client.Compact(waitCtx, revision, clientv3.WithCompactPhysical())
	if err == nil || errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	// A compaction that gave no answer may still have been made.
	if gone, probeErr := c.IsCompacted(ctx, revision); probeErr == nil && gone {
		return nil
	}
	return err
}

// IsCompacted reports whether etcd has been compacted to a revision, or further.
func (c *Conn) IsCompacted(ctx context.Context, revision int64) (bool, error) {
	page, err := c.Page(ctx, Dir(tokenBaseKey), revision-1, 1)
	return page == nil, err
}
