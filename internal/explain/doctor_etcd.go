package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/quota"
)

// Member is what one etcd endpoint says of itself.
type Member struct {
	Endpoint, Version string
	Alarms            []string
	Err               error
}

// firstSafePatch holds, for each minor version of etcd 3 with lease bugs, the first patch without them.
var firstSafePatch = map[int]int{4: 38, 5: 23, 6: 5}

func checkMembers(members []Member) []Check {
	var unwell, old, versions []string
	for _, m := range members {
		if m.Err != nil {
			unwell = append(unwell, fmt.Sprintf("%s does not report its status: %v", m.Endpoint, m.Err))
			continue
		}
		for _, alarm := range m.Alarms {
			unwell = append(unwell, m.Endpoint+": "+strings.TrimSpace(alarm))
		}
		versions = append(versions, m.Version)
		var major, minor, patch int
		_, _ = fmt.Sscanf(m.Version, "%d.%d.%d", &major, &minor, &patch) // An unreadable version counts as old.
		if major < 3 || major == 3 && (minor < 4 || patch < firstSafePatch[minor]) {
			old = append(old, fmt.Sprintf("%s runs %s, which has known lease bugs", m.Endpoint, m.Version))
		}
	}
	slices.Sort(versions)
	return []Check{
		check("etcd", Warning, unwell, fmt.Sprintf("%d of %d endpoints answer, with no alarm", len(members), len(members)),
			"Some versions of etcd report their status only to root. After a NOSPACE alarm: compact, defragment, and run `etcdctl alarm disarm`."),
		check("etcd version", Warning, old, strings.Join(slices.Compact(versions), ", "), "Upgrade to 3.4.38, 3.5.23, 3.6.5 or later."),
	}
}

// Space is how full etcd is.
type Space struct {
	// Err is set if etcd's size could not be read.
	Err   error
	Usage quota.Usage
	// Growth is in bytes a second.
	Growth float64
	// Compactions counts those by this namespace, and Early those that kept under five minutes of history.
	Compactions, Early int
	Last               quota.Compaction
	LastAt             time.Time
}

func (s *Space) checks(now time.Time) []Check {
	if s.Err != nil {
		return []Check{{Name: "etcd space", Level: Warning, Text: "etcd does not report its size: " + s.Err.Error()}}
	}
	return []Check{s.checkUsage(), s.checkCompactions(now)}
}

func (s *Space) checkUsage() Check {
	u := s.Usage
	c := Check{Name: "etcd space", Level: OK, Text: fmt.Sprintf("%d of %d MiB in use, %d MiB on disk", u.InUse>>20, u.Quota>>20, u.Size>>20)}
	if u.Estimated {
		c.Text = fmt.Sprintf("about %d of %d MiB in use; etcd reports its size only to root, so this assumes that other applications use a quarter", u.InUse>>20, u.Quota>>20)
	}
	if u.Reserved >= 1<<20 {
		c.Text += fmt.Sprintf("; %d MiB are reserved for tasks", u.Reserved>>20)
	}
	if u.Assumed {
		c.Text += "; the quota is assumed, so set Config.EtcdQuota or the agent's --etcd-quota"
	}
	switch {
	case u.Compacting:
		c.Text += "; it is being compacted"
	case u.Committed() > u.Limit(quota.Tasks)-u.Step():
		c.Level, c.Advice = Problem, "Only small writes are accepted. Delete failed tasks, compact and defragment etcd, or raise its quota."
	case u.Fragmented():
		c.Level, c.Advice = Warning, "The database file has nearly reached the quota, so fewer tasks are accepted. Defragment etcd."
	case u.Committed() > u.Quota*5/8:
		c.Level, c.Advice = Warning, "Tasks are refused once etcd is three quarters full. Raise the quota or, if the leader may not compact, turn on etcd's auto-compaction."
	}
	if s.Growth > 0 {
		c.Text += fmt.Sprintf("; growing by %.0f MiB an hour until it is compacted", s.Growth*3600/(1<<20))
	}
	return c
}

func (s *Space) checkCompactions(now time.Time) Check {
	c := Check{Name: "compaction", Level: OK, Text: "this namespace has not compacted etcd"}
	if s.Compactions == 0 {
		return c
	}
	c.Text = fmt.Sprintf("%d by this namespace, of which %d kept under five minutes of history; the last, at %s, went to revision %d and kept %v",
		s.Compactions, s.Early, names.Time(s.LastAt), s.Last.Revision, s.Last.Kept.Round(time.Second))
	if s.Last.Early() && now.Sub(s.LastAt) < 24*time.Hour {
		c.Level, c.Advice = Warning, "Five minutes of Rota's writes do not fit, and other applications lose their recent history. Raise etcd's quota."
	}
	return c
}
