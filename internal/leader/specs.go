package leader

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
)

// jobState is the little that the leader keeps of a job. The rest is decoded
// from the entry when it is needed.
type jobState struct {
	entry store.Entry
	// A corrupt job is left alone: it may hold a pause that must not be lost.
	view jobView
	// agrees is a declared spec that the entry is known to hold.
	agrees json.RawMessage
}

type jobView struct {
	Spec placement `json:"spec"`
	jobstate.Timeline
	// corrupt means that nothing else could be read.
	corrupt bool
}

// placement is all that the leader understands of a spec.
type placement struct {
	Shards    int               `json:"shards"`
	Strategy  string            `json:"strategy"`
	Selector  map[string]string `json:"selector"`
	Queue     bool              `json:"queue"`
	Broadcast bool              `json:"broadcast"`
	Paused    bool              `json:"paused"`
	After     []string          `json:"after"`
	TimeZone  string            `json:"timeZone"`
}

func jobTopic(name string) string { return fmt.Sprintf("%sjob %q", topic, name) }

func (l *leader) setJob(name string, entry store.Entry) {
	if !entry.Exists() {
		l.Warnings.Set(jobTopic(name), nil)
		delete(l.jobs, name)
		return
	}
	j := &jobState{entry: entry}
	err := json.Unmarshal(entry.Value, &j.view)
	if err != nil {
		err = fmt.Errorf("%w: %w", store.ErrCorrupt, err)
	}
	l.Warnings.Set(jobTopic(name), err)
	j.view.corrupt = err != nil
	l.jobs[name] = j
	l.watch(name)
}

// withdrawRefusals clears what was said of a spec that the nodes no longer declare.
func (l *leader) withdrawRefusals(ctx context.Context) {
	l.members.survey()
	for _, name := range l.term.Refused(ctx) {
		if was, ok := l.declaredBefore[name]; ok && !bytes.Equal(was.spec, l.members.declared[name].spec) {
			l.term.Withdraw(ctx, name)
		}
	}
	l.declaredBefore = l.members.declared
}

// storeSpecs creates the jobs that are new, and updates those whose nodes agree.
// While they disagree on a new job, any one of their specs will do for a start.
func (l *leader) storeSpecs(ctx context.Context) (edits []store.Edit) {
	l.members.survey()
	l.newBudget()
	now, records := l.Now(), map[string]jobstate.Record{}
	var created []string
	for name, d := range l.members.declared {
		j := l.jobs[name]
		switch {
		case j == nil || !j.entry.Exists():
			j = &jobState{}
			if json.Unmarshal(d.spec, &j.view.Spec) == nil && l.admit(ctx, name, d.spec, j.view.Spec.Shards, nil) {
				l.jobs[name], created = j, append(created, name) // So that this round plans it too.
			}
		case j.view.corrupt || j.view.Deleting || l.holding:
		case !d.disputed && !j.view.Disputed && store.Holds(j.entry, d.spec):
		case d.disputed != j.view.Disputed || !d.disputed && string(d.spec) != string(j.agrees):
			if record, changed := l.redeclare(ctx, name, j, d); changed {
				records[name] = record
			}
		}
	}
	l.correctTimes(records, now)
	followed := l.markFollowed(records)
	for _, name := range created {
		timeline := jobstate.NewTimeline(l.jobs[name].view.Spec.Paused, now)
		timeline.Followed, timeline.Zone = followed[name], l.zoneOf(name)
		edits = append(edits, store.CreateJob(name, l.members.declared[name].spec, timeline))
	}
	for name, record := range records {
		edits = append(edits, store.PutJob(name, l.jobs[name].entry, record))
	}
	return edits
}

// correctTimes adds the jobs in which a wrong clock has stored a future time to the
// records that are about to be stored.
func (l *leader) correctTimes(records map[string]jobstate.Record, now time.Time) {
	for name, j := range l.jobs {
		if _, wrong := j.view.NotInFuture(now); wrong && !j.view.corrupt {
			j.edit(name, records, func(record *jobstate.Record) { record.Timeline, _ = record.NotInFuture(now) })
		}
	}
}

// edit changes the job among the records that are about to be stored, unless it is corrupt.
func (j *jobState) edit(name string, records map[string]jobstate.Record, change func(*jobstate.Record)) {
	record, stored := records[name]
	if !stored {
		var err error
		if record, err = store.DecodeJob(name, j.entry); err != nil {
			return
		}
	}
	change(&record)
	records[name] = record
}

// markFollowed tells each job whether its runs must leave receipts, and each follow-up
// its upstreams' zone. It adds to the records that are about to be stored, and returns
// the followed jobs, so that a new one can know from its first run.
func (l *leader) markFollowed(records map[string]jobstate.Record) map[string]bool {
	followed := map[string]bool{}
	for _, j := range l.jobs {
		for _, upstream := range j.view.Spec.After {
			followed[upstream] = true
		}
	}
	for name, j := range l.jobs {
		if zone := l.zoneOf(name); j.entry.Exists() && !j.view.corrupt && (j.view.Followed != followed[name] || j.view.Zone != zone) {
			j.edit(name, records, func(record *jobstate.Record) { record.Followed, record.Zone = followed[name], zone })
		}
	}
	return followed
}

func (l *leader) redeclare(ctx context.Context, name string, j *jobState, d declaration) (_ jobstate.Record, changed bool) {
	record, err := store.DecodeJob(name, j.entry)
	if err != nil {
		j.view.corrupt = true
		l.Warnings.Set(jobTopic(name), err)
		return record, false
	}
	var spec jobstate.RawSpec
	var declared placement
	readable := json.Unmarshal(d.spec, &spec) == nil && json.Unmarshal(d.spec, &declared) == nil
	// Tasks are filed by partition, so a queue's layout never changes.
	stored := j.view.Spec
	if d.disputed || declared.Queue != stored.Queue || declared.Broadcast != stored.Broadcast ||
		stored.Queue && declared.Shards != stored.Shards {
		changed, record.Disputed = !record.Disputed, true
		return record, changed
	}
	if !readable || spec.Equal(record.Code()) && !record.Disputed {
		j.agrees = d.spec
		return record, false
	}
	next := record.Declare(spec, l.Now())
	if record.Override["shards"] != nil {
		declared.Shards = stored.Shards // The override was admitted when it was made.
	}
	return next, l.admit(ctx, name, d.spec, declared.Shards, j)
}
