package rota

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// mended holds, for each minor version of etcd 3 with lease bugs, the first patch without.
var mended = map[int]int{4: 38, 5: 23, 6: 5}

func (c *Client) checkMembers(ctx context.Context) []Check {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var down, old, versions []string
	members := c.store.Members(ctx)
	for _, m := range members {
		if m.Err != nil {
			down = append(down, fmt.Sprintf("%s does not tell its status: %v", m.Endpoint, m.Err))
			continue
		}
		for _, alarm := range m.Alarms {
			down = append(down, m.Endpoint+": "+strings.TrimSpace(alarm))
		}
		var major, minor, patch int
		_, _ = fmt.Sscanf(m.Version, "%d.%d.%d", &major, &minor, &patch) // An unreadable one counts as old.
		if versions = append(versions, m.Version); major < 3 || major == 3 && (minor < 4 || patch < mended[minor]) {
			old = append(old, fmt.Sprintf("%s runs %s, which has known lease bugs", m.Endpoint, m.Version))
		}
	}
	slices.Sort(versions)
	return []Check{
		check("etcd", LevelWarning, down, fmt.Sprintf("%d of %d endpoints answer, with no alarm", len(members), len(members)),
			"Some versions tell only root. After NOSPACE: compact, defragment, and `etcdctl alarm disarm`."),
		check("etcd version", LevelWarning, old, strings.Join(slices.Compact(versions), ", "), "Upgrade to 3.4.38, 3.5.23, 3.6.5 or later."),
	}
}
