package alert

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
)

// Whatever is added, refused and delivered, every failure is counted once, the last alert for each
// condition is true, and each message fits.
func TestTheBacklogLosesNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var b backlog
		wantRuns, gotRuns, wantOpen, gotOpen := map[string]int{}, map[string]int{}, map[string]bool{}, map[string]bool{}
		send := func(works bool) {
			m := b.next(strings.Repeat("@", 256))
			require.LessOrEqual(t, len(m.Text()), 2048, "seed %d", seed)
			require.Equal(t, len(b.held) == 0, len(m.Alerts) == 0, "seed %d", seed)
			if !works {
				return
			}
			b.delivered(m)
			for _, a := range m.Alerts {
				for _, name := range append(a.Others, a.Job) {
					if a.Kind == Failed {
						gotRuns[name] += a.Count
					} else {
						gotOpen[name] = !a.Resolved
					}
				}
			}
		}
		for range 300 {
			name, detail := strings.Repeat("名", 1+random.IntN(20)*4), strings.Repeat("@é", random.IntN(200))
			switch step := random.IntN(20); {
			case step < 2:
				send(step == 0)
			case step < 10:
				b.add(Alert{Kind: Failed, Job: name, Count: step, Shards: []int{random.IntN(50_000)}, Detail: detail})
				wantRuns[name] += step
			default:
				b.add(Alert{Kind: Overdue, Job: name, Resolved: wantOpen[name], Detail: detail})
				wantOpen[name] = !wantOpen[name]
			}
			require.LessOrEqual(t, len(b.held), 3*20)
		}
		for len(b.held) > 0 {
			send(true)
		}
		require.Equal(t, wantRuns, gotRuns, "seed %d", seed)
		require.Equal(t, wantOpen, gotOpen, "seed %d", seed)
	}
}

func TestAnOutageOfManyJobsIsOneLine(t *testing.T) {
	var b backlog
	b.add(Alert{Kind: Failed, Job: "pay", Count: 1})
	for i := range 1000 {
		b.add(Alert{Kind: Overdue, Job: fmt.Sprint("job-", i), Count: 1, Shards: []int{0}})
	}
	require.Equal(t, "Rota, namespace shop:\nOVERDUE job-0 and 999 other jobs\nFAILED pay, 1 run", b.next("shop").Text())
}

func TestAConditionNeedsTwoChecksInARowOfOneShard(t *testing.T) {
	// Each word is a check: the overdue shards, "-" for none or "?" for a check that failed.
	for checks, want := range map[string]string{
		"0 1 0 - 0 ? 0":   "",
		"0 0 0 - 0 0 - -": "2:[0] 8:end",
		"0 0 01 01 1 1":   "2:[0] 4:[0 1]",
		"0 0 ? - 0 0":     "2:[0]",
	} {
		c := conditions{repeat: time.Hour, open: map[alertKey]*condition{}}
		var got []string
		for i, check := range strings.Fields(checks) {
			if check == "?" {
				c.checkFailed()
				continue
			}
			status, found := rota.JobStatus{}, findings{}
			for shard := range 2 {
				if strings.Contains(check, fmt.Sprint(shard)) {
					status.Reasons = append(status.Reasons, rota.Reason{Health: rota.JobOverdue, Shards: []int{shard}, Alert: true})
				}
			}
			found.addJob(&status)
			for _, a := range c.observe(found, time.Unix(int64(i), 0)) {
				got = append(got, strings.Replace(fmt.Sprint(i+1, ":", a.Shards), "[]", "end", 1))
			}
		}
		require.Equal(t, want, strings.Join(got, " "), checks)
	}
}

func TestFailuresCountWithoutHistory(t *testing.T) {
	runs, notInHistory := change{failures: map[int]int{3: 25}}.runs(nil)
	alerts := runAlerts("pay", runs, notInHistory, time.Time{})
	require.Equal(t, []Alert{{Kind: Failed, Job: "pay", Count: 25, Shards: []int{3}}}, alerts)
}
