package reconcile

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/quota"
)

// takeDeclaredSpecs creates the jobs that are new, and updates those on which the nodes
// agree. While they disagree on a new job, it starts with one of their specs.
func (p *pass) takeDeclaredSpecs() {
	declarations := p.Members.Declarations()
	var names []string
	for name, d := range declarations {
		if j := p.Jobs[name]; j == nil || !p.HoldSpecs && j.Corrupt == nil && !j.Deleting && !j.reflects(d) {
			names = append(names, name)
		}
	}
	slices.Sort(names) // The order decides which specs get the last of the room.
	for _, name := range names {
		if j := p.Jobs[name]; j == nil {
			p.create(name, declarations[name].Spec)
		} else {
			p.update(j, declarations[name])
		}
		if len(p.NoRoom) > 0 && p.RoomIsGuess {
			return
		}
	}
}

// reflects reports whether the record is already as a declaration asks.
func (j *Job) reflects(d Declaration) bool {
	if d.Disputed || j.Disputed {
		return d.Disputed == j.Disputed
	}
	if !bytes.Equal(j.matched, d.Spec) {
		// Most jobs still hold the very bytes from which they were created.
		if j.Declared != nil || !bytes.Equal(jobstate.SpecText(j.Value), d.Spec) {
			var spec jobstate.RawSpec
			if json.Unmarshal(d.Spec, &spec) == nil && !spec.Equal(j.record().Code()) {
				return false
			}
		}
		j.matched = d.Spec
	}
	return true
}

func (p *pass) create(name string, spec json.RawMessage) {
	declared, err := jobstate.DecodeDeclared(spec)
	if err == nil && p.admit(name, storedSize(spec, declared.Spec.Shards)) {
		declared.Timeline = jobstate.NewTimeline(declared.Spec.Paused, p.Now)
		p.created[name] = &Job{Name: name, Job: declared}
	}
}

func (p *pass) update(j *Job, d Declaration) {
	var spec jobstate.RawSpec
	declared, err := jobstate.DecodeDeclared(d.Spec)
	shards := declared.Spec.Shards
	switch {
	// Tasks are stored by partition, so a queue cannot be resized.
	case d.Disputed, declared.Kind != j.Kind, j.Kind == jobstate.Queue && shards != j.Spec.Shards:
		if !j.Disputed {
			p.change(j).Disputed = true
		}
	case err == nil && json.Unmarshal(d.Spec, &spec) == nil:
		if j.Override["shards"] != nil {
			shards = j.Spec.Shards // The override was admitted when it was made.
		}
		if p.admit(j.Name, storedSize(d.Spec, shards)-storedSize(j.Value, j.Spec.Shards)) {
			p.changed[j.Name] = new(j.record().Declare(spec, p.Now))
		}
	}
}

// change returns the record that this pass will store for a job.
func (p *pass) change(j *Job) *jobstate.Record {
	if p.changed[j.Name] == nil {
		p.changed[j.Name] = new(j.record())
	}
	return p.changed[j.Name]
}

// storedSize is the room that a job takes in etcd, with its shards.
func storedSize(value []byte, shards int) int64 {
	return quota.Stored(len(value)) + int64(shards)*quota.ShardReserve
}

// admit reports whether there is room for a job to grow by so many bytes, and reserves it.
func (p *pass) admit(name string, growth int64) bool {
	if growth <= max(p.room, 0) {
		p.room -= max(growth, 0)
		return true
	}
	if p.NoRoom == nil {
		p.NoRoom = map[string]int64{}
	}
	p.NoRoom[name] = growth
	return false
}

// markJobs stores in each job whether it is followed, so that its runs leave receipts, and
// in each follow-up the time zone of its upstreams. It also corrects the times that a wrong
// clock has put in the future.
func (p *pass) markJobs() {
	followed := map[string]bool{}
	for j := range p.allJobs {
		for _, upstream := range j.Spec.After {
			followed[upstream] = true
		}
	}
	for j := range p.allJobs {
		zone, _ := j.InheritedZone(p.job) // A conflict shows in the job's health.
		_, inFuture := j.NotInFuture(p.Now)
		switch {
		case p.created[j.Name] != nil:
			j.Followed, j.Zone = followed[j.Name], zone
		case j.Corrupt == nil && (inFuture || j.Followed != followed[j.Name] || j.Zone != zone):
			record := p.change(j)
			record.Timeline, _ = record.NotInFuture(p.Now)
			record.Followed, record.Zone = followed[j.Name], zone
		}
	}
}

// InheritedZone returns what the job's Timeline.Zone should be. It is an error if the
// upstreams' zones differ. find returns nil for a job that does not exist.
func (j *Job) InheritedZone(find func(name string) *Job) (string, error) {
	if len(j.Spec.After) == 0 || j.Spec.TimeZone != "" {
		return "", nil
	}
	zone, known, err := flow.Zone(j.Name, func(name string) (jobstate.Spec, bool) {
		if other := find(name); other != nil && other.Corrupt == nil {
			return jobstate.Spec{Spec: other.Spec}, true
		}
		return jobstate.Spec{}, false
	})
	if err == nil && !known {
		return j.Zone, nil // Reruns keep their zone when the upstream is deleted.
	}
	return zone, err
}
