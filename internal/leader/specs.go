package leader

import (
	"encoding/json"
	"fmt"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/registry"
)

// jobState is the little that the leader keeps of a job. The rest is decoded
// from the entry when it is needed.
type jobState struct {
	entry registry.Entry
	view  jobView
	// corrupt jobs are left alone: they may hold a pause that must not be lost.
	corrupt bool
	// agrees is a declared spec that the entry is known to hold.
	agrees json.RawMessage
}

type jobView struct {
	Spec placement `json:"spec"`
	failover.Timeline
}

// placement is all that the leader understands of a spec.
type placement struct {
	Shards   int               `json:"shards"`
	Strategy string            `json:"strategy"`
	Selector map[string]string `json:"selector"`
	Queue    bool              `json:"queue"`
}

func jobTopic(name string) string { return fmt.Sprintf("%sjob %q", topic, name) }

func (l *leader) setJob(name string, entry registry.Entry) {
	if !entry.Exists() {
		l.Warnings.Set(jobTopic(name), nil)
		delete(l.jobs, name)
		return
	}
	j := &jobState{entry: entry}
	err := json.Unmarshal(entry.Value, &j.view)
	if err != nil {
		err = fmt.Errorf("%w: %w", registry.ErrCorrupt, err)
	}
	l.Warnings.Set(jobTopic(name), err)
	j.corrupt = err != nil
	l.jobs[name] = j
	l.watch(name)
}

// storeSpecs creates the jobs that are new, and updates those whose nodes agree.
// While they disagree on a new job, any one of their specs will do for a start.
func (l *leader) storeSpecs() (edits []registry.Edit) {
	l.members.survey()
	now := l.Now()
	for name, d := range l.members.declared {
		j := l.jobs[name]
		switch {
		case j == nil || !j.entry.Exists():
			var spec failover.RawSpec
			j = &jobState{}
			if json.Unmarshal(d.spec, &spec) == nil && json.Unmarshal(d.spec, &j.view.Spec) == nil {
				l.jobs[name] = j // So that this round plans it too.
				edits = append(edits, registry.PutJob(name, j.entry, failover.NewJob(spec, now)))
			}
		case j.corrupt || j.view.Deleting || l.holding:
		case d.disputed != j.view.Disputed || !d.disputed && string(d.spec) != string(j.agrees):
			if record, changed := l.redeclare(name, j, d); changed {
				edits = append(edits, registry.PutJob(name, j.entry, record))
			}
		}
	}
	return edits
}

func (l *leader) redeclare(name string, j *jobState, d declaration) (_ failover.Job, changed bool) {
	record, err := registry.DecodeJob(name, j.entry)
	if err != nil {
		j.corrupt = true
		l.Warnings.Set(jobTopic(name), err)
		return record, false
	}
	var spec failover.RawSpec
	var declared placement
	readable := json.Unmarshal(d.spec, &spec) == nil && json.Unmarshal(d.spec, &declared) == nil
	// Tasks are filed by partition, so a queue's layout never changes.
	stored := j.view.Spec
	if d.disputed || declared.Queue != stored.Queue || stored.Queue && declared.Shards != stored.Shards {
		changed, record.Disputed = !record.Disputed, true
		return record, changed
	}
	if !readable || spec.Equal(record.Code()) && !record.Disputed {
		j.agrees = d.spec
		return record, false
	}
	return record.Declare(spec, l.Now()), true
}
