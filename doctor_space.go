package rota

import (
	"context"
	"fmt"
	"time"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
)

// watchSpace takes a first reading, and returns what takes the second.
func (c *Client) watchSpace(ctx context.Context) func() []Check {
	read := func() (store.Space, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		return c.store.Space(ctx, 0)
	}
	before, _ := read() // The second reading reports any error.
	began := time.Now()
	return func() []Check {
		time.Sleep(time.Second - time.Since(began))
		now, err := read()
		perSecond := float64(now.InUse-before.InUse) / time.Since(began).Seconds()
		var usage quota.Usage
		if err == nil {
			usage, err = c.store.Usage(ctx, 0)
		}
		if err != nil {
			return []Check{{Name: "etcd space", Level: LevelWarning, Text: "etcd does not tell its size: " + err.Error()}}
		}
		result := checkSpace(usage)
		if perSecond > 0 && before.InUse > 0 {
			result.Text += fmt.Sprintf("; growing by %.0f MiB an hour until it is compacted", perSecond*3600/(1<<20))
		}
		return []Check{result, checkCompactions(now.Record, c.Now())}
	}
}

func checkSpace(u quota.Usage) Check {
	result := Check{Name: "etcd space", Level: LevelOK, Text: fmt.Sprintf("%d of %d MiB in use, %d MiB on disk", u.InUse>>20, u.Quota>>20, u.Size>>20)}
	if u.Estimated {
		result.Text = fmt.Sprintf("about %d of %d MiB in use, counting a quarter for others, as etcd tells its size only to root", u.InUse>>20, u.Quota>>20)
	}
	if u.Reserved >= 1<<20 {
		result.Text += fmt.Sprintf("; %d MiB are reserved for tasks", u.Reserved>>20)
	}
	if u.Assumed {
		result.Text += "; the quota is assumed, so set Config.EtcdQuota or the agent's --etcd-quota"
	}
	switch {
	case u.Compacting:
		result.Text += "; it is being compacted"
	case u.Committed() > u.Limit(quota.Tasks)-u.Step():
		result.Level, result.Advice = LevelProblem, "All but small work is refused. Delete failed tasks, compact and defragment etcd, or raise its quota."
	case u.Scattered():
		result.Level, result.Advice = LevelWarning, "Its file has nearly reached the quota, so fewer tasks are admitted. Defragment it."
	case u.Committed() > u.Quota*5/8:
		result.Level, result.Advice = LevelWarning, "Tasks are refused at three quarters. If the leader may not compact, turn on etcd's auto-compaction; else raise the quota."
	}
	return result
}

func checkCompactions(r store.SpaceRecord, now time.Time) Check {
	result := Check{Name: "compaction", Level: LevelOK, Text: "this namespace has not compacted etcd"}
	if r.Compactions > 0 {
		result.Text = fmt.Sprintf("%d by this namespace, of which %d left under five minutes of history; the last, at %s, went to revision %d and left %v",
			r.Compactions, r.Early, stamp(r.LastAt), r.Last.Revision, r.Last.Kept.Round(time.Second))
		if r.Last.Early() && now.Sub(r.LastAt) < 24*time.Hour {
			result.Level, result.Advice = LevelWarning, "Five minutes of Rota's writes do not fit, and other applications lose their recent history. Raise etcd's quota."
		}
	}
	return result
}
