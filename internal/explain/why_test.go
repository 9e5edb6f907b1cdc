package explain

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

func hour(n int) time.Time { return time.Date(2030, 1, 1, n, 0, 0, 0, time.UTC) }

const hourly = `"schedule":"0 * * * *"`

// snapshotOf returns a job that was created at 02:00, and whose two shards on node a have run up to 12:00. It is 12:00:01.
func snapshotOf(t *testing.T, spec string) *Snapshot {
	stored := `{"spec":{"name":"pay","shards":2,` + spec + `},"generation":1,"created":"2030-01-01T02:00:00Z"}`
	parsed, err := jobstate.Parse("default", []byte(stored), 1)
	require.NoError(t, err)
	j := &status.Job{Name: "pay", Now: hour(12).Add(time.Second), Parsed: parsed, Nodes: map[string]string{"1f": "a", "2e": "b"}}
	for i := range 2 {
		record := scheduler.Record{Owner: "1f", State: scheduler.Ready, Since: hour(12)}
		record.Next = parsed.FireAfter(hour(12))
		j.Shards = append(j.Shards, status.Record{Record: record, Index: i})
	}
	return &Snapshot{Namespace: "default", Job: j, Declarations: Declarations{"{}": {"1f"}}}
}

func (s *Snapshot) ran(shard, since, at int, outcome job.Outcome) *history.Run {
	s.Runs = append(s.Runs, history.Run{RunRecord: history.RunRecord{
		Shard: shard, Shards: 2, Since: hour(since), ScheduledAt: hour(at), Outcome: outcome, Error: "bank is down", Node: "a",
	}})
	return &s.Runs[len(s.Runs)-1]
}

func (s *Snapshot) opened(shard, since, at int) {
	w := status.Windows{Subject: window.Subject{Shard: shard}}
	w.Fail(window.Failure{Window: window.Window{Since: hour(since), At: hour(at)}, Outcome: job.Lost, Error: "node died"}, window.Past{})
	s.Job.Windows = append(s.Job.Windows, w)
}

// due makes the run for 12:00 shard 1's current one.
func (s *Snapshot) due(state scheduler.State) *status.Record {
	r := &s.Job.Shards[1]
	r.Since, r.Next, r.State = hour(11), hour(12), state
	return r
}

func why(t *testing.T, s *Snapshot) Explanation {
	s.Status = s.Job.Status(func(name string) (jobstate.Spec, bool) {
		return jobstate.Spec{Spec: job.Spec{Name: name, Schedule: "0 * * * *"}}, true
	})
	e, err := Why(s)
	require.NoError(t, err)
	return e
}

func assertFinding(t *testing.T, findings []Finding, verdict Verdict, text, command string) {
	t.Helper()
	require.Len(t, findings, 1, text)
	assert.Equal(t, verdict, findings[0].Verdict, text)
	assert.Contains(t, findings[0].Text, text)
	assert.Equal(t, command, findings[0].Command, text)
}

func TestWhatHappenedOnOneShard(t *testing.T) {
	const (
		rerun  = "rota rerun pay --shard 1 --at 2030-01-01T%02d:00:00Z"
		kill   = "rota kill pay --shard 1 --at 2030-01-01T12:00:00Z"
		resume = "rota resume pay --shard 1"
	)
	for _, c := range []struct {
		at            int
		edit          func(*Snapshot)
		verdict       Verdict
		text, command string
	}{
		{12, func(s *Snapshot) { s.ran(1, 11, 12, job.Succeeded) }, Succeeded, "succeeded on a. It started at", ""},
		{12, func(s *Snapshot) { s.ran(1, 11, 12, job.Failed); s.opened(1, 11, 12) }, Failed, "failed on a: bank is down", fmt.Sprintf(rerun, 12)},
		{12, func(s *Snapshot) { s.ran(1, 11, 12, job.Failed).Closed = true }, Closed, "has since been dismissed", ""},
		{12, func(s *Snapshot) { s.opened(1, 11, 12) }, Failed, "was lost: node died", fmt.Sprintf(rerun, 12)},
		{10, func(s *Snapshot) { s.opened(1, 9, 12) }, Failed, "is in the window of the run for", fmt.Sprintf(rerun, 12)},
		{10, func(s *Snapshot) { s.ran(1, 9, 12, job.Succeeded) }, Skipped, "merged into a later one", fmt.Sprintf(rerun, 10)},
		{10, func(s *Snapshot) { s.ran(1, 9, 11, job.Missed) }, Skipped, "was skipped: bank is down", fmt.Sprintf(rerun, 10)},
		{10, func(s *Snapshot) { s.Job.Parsed.Pauses = []jobstate.Pause{{From: hour(9), To: hour(11)}} }, Skipped, "during a pause", fmt.Sprintf(rerun, 10)},
		{1, func(*Snapshot) {}, Skipped, "before the job was first declared", fmt.Sprintf(rerun, 1)},
		{10, func(*Snapshot) {}, Unknown, "history no longer holds", ""},
		{13, func(*Snapshot) {}, Pending, "not due yet", ""},
		{12, func(s *Snapshot) { s.due(scheduler.Ready) }, Pending, "about to start", ""},
		{12, func(s *Snapshot) { s.due(scheduler.Ready); s.Job.Now = hour(12).Add(time.Minute) }, Blocked, "is overdue", ""},
		{12, func(s *Snapshot) { s.due(scheduler.Running) }, Pending, "has been running on a", kill},
		{13, func(s *Snapshot) { s.due(scheduler.Running) }, Pending, "waits behind the run for 2030-01-01T12:00:00Z, which has been", kill},
		{12, func(s *Snapshot) { s.due(scheduler.Held).Failed = 2 }, Pending, "failed attempt 2", kill},
		{12, func(s *Snapshot) { s.due(scheduler.Parked) }, Blocked, "is parked", resume},
		{12, func(s *Snapshot) { s.due(scheduler.Stuck) }, Blocked, "has not returned", ""},
		{12, func(s *Snapshot) { s.due(scheduler.Held).Err = errors.New("torn") }, Blocked, "is corrupt", "rota reset pay --shard 1"},
		{12, func(s *Snapshot) { s.due(scheduler.Held); s.Job.Nodes = nil }, Blocked, "no node of this namespace", "rota nodes"},
		{12, func(s *Snapshot) { s.due(scheduler.Held).Owner = ""; s.Declarations = nil }, Blocked, "no live node declares", "rota nodes"},
	} {
		s := snapshotOf(t, hourly)
		s.Question = Question{At: hour(c.at), Shard: new(1)}
		c.edit(s)
		assertFinding(t, why(t, s).Findings, c.verdict, c.text, c.command)
	}
}

func TestTheLatestRunOfAllShards(t *testing.T) {
	s := snapshotOf(t, hourly)
	s.Namespace, s.Declarations = "shop", Declarations{`{"shards":2}`: {"1f"}, `{"shards":3}`: {"2e"}}
	for shard, outcome := range []job.Outcome{job.Succeeded, job.Failed, job.Succeeded} {
		s.ran(shard, 11, 12, outcome).Shards = 3
	}
	s.opened(1, 11, 12)
	assert.Len(t, why(t, s).Notes, 1, "the finding covers the only open window")
	s.opened(0, 4, 5)

	e := why(t, s)
	assert.Equal(t, hour(12), e.At.UTC())
	assert.Equal(t, status.Failed, e.Health)
	require.Len(t, e.Findings, 2)
	assert.Equal(t, []int{1}, e.Findings[0].Shards)
	assert.Equal(t, Finding{Shards: []int{0, 2}, Verdict: Succeeded, Text: "The run succeeded."}, e.Findings[1])
	assertFinding(t, e.Notes[:1], Pending, "nodes disagree on shards: a against b", "")
	assertFinding(t, e.Notes[1:], Failed, "2 windows have failed and are still open. The oldest is the run for 2030-01-01T05:00:00Z", "rota rerun pay --failed --namespace=shop")

	s.Question.Shard, s.Runs = new(9), nil
	_, err := Why(s)
	assert.ErrorIs(t, err, errkind.ErrNotFound)
}

func TestWhatAFollowUpWaitsFor(t *testing.T) {
	s := snapshotOf(t, `"after":["load"]`)
	s.Root = snapshotOf(t, hourly).Job.Parsed
	s.Upstreams = []flow.Upstream{{Name: "load", Receipts: &flow.Receipts{}}}
	finish := func(shard int, failed bool) {
		s.Upstreams[0].Put(scheduler.Receipt{Since: hour(11), Fire: hour(12), Shard: shard, Shards: 2, Failed: failed}, 1, 0, hour(12))
	}
	const at = " --at 2030-01-01T12:00:00Z"
	assertFinding(t, why(t, s).Findings, Pending, "no shard has finished", "rota why load"+at)
	finish(0, false)
	assertFinding(t, why(t, s).Findings, Pending, `waits for shard 1 of "load".`, "rota why load"+at)
	finish(1, true)
	assertFinding(t, why(t, s).Findings, Blocked, "which failed", "rota rerun load --shard 1"+at)
	assert.Equal(t, []Upstream{{Job: "load", Verdict: Failed, Failed: []int{1}}}, why(t, s).Upstreams)
	_, awaited := AwaitedWindow(s)
	assert.False(t, awaited)

	finish(1, false)
	_, awaited = AwaitedWindow(s)
	assert.True(t, awaited)
	s.SubTasks = SubTasks{Progress: flow.Failed, Queue: "rows", Prefix: "load/", Failed: FailedTask{"load/7", "bad row"}}
	assertFinding(t, why(t, s).Findings, Blocked, `"load/7" has failed: bad row`, "rota tasks rows --prefix load/ --state failed")
}

func TestAQueueAndACorruptJob(t *testing.T) {
	s := snapshotOf(t, `"schedule":"@manual","queue":true`)
	s.Job.IsQueue = true
	assertFinding(t, why(t, s).Findings, Succeeded, "No task has failed", "")
	s.Job.Queue.Failed, s.FailedTask = 2, FailedTask{"t1", "no stock"}
	assertFinding(t, why(t, s).Findings, Failed, `The first is "t1": no stock`, "rota tasks pay --state failed")
	s.Job.Queue.Failed, s.Job.Nodes = 0, nil
	assertFinding(t, why(t, s).Findings, Blocked, "Its tasks cannot run, because no node", "rota nodes")

	s.Job = &status.Job{Name: "pay", Corrupt: errors.New("torn")}
	assertFinding(t, why(t, s).Findings, Blocked, "cannot run: torn", "rota delete pay")
}
