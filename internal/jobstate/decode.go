package jobstate

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rota/rota/job"
)

// MaxSpec is the largest spec, as JSON. A job's record may hold three, and must fit one etcd request.
const MaxSpec = 400 << 10

// Kind says what runs on a job's shards. It cannot change once the job exists.
type Kind uint8

const (
	// Sharded is a job whose shards each have one owner and follow a schedule.
	Sharded Kind = iota
	// Queue is stored as a job with no scheduled times. Its shards are its partitions.
	Queue
	// Broadcast is a job that every node runs, so that it has no owner.
	Broadcast
)

// Spec is a job or a queue as a node declares it.
type Spec struct {
	job.Spec
	Queue bool `json:"queue,omitempty"`
	// Quota is the declaring nodes' Config.EtcdQuota, for submitters to go by.
	Quota int64 `json:"etcdQuota,omitempty"`
}

// Kind returns what the spec declares.
func (s *Spec) Kind() Kind {
	switch {
	case s.Queue:
		return Queue
	case s.Broadcast:
		return Broadcast
	default:
		return Sharded
	}
}

// Job is a stored Record, decoded for reading.
type Job struct {
	// Spec is in force. Kind and Quota come from it.
	Spec  job.Spec `json:"spec"`
	Kind  Kind     `json:"-"`
	Quota int64    `json:"-"`
	// Declared and Override are as in Record.
	Declared RawSpec `json:"-"`
	Override RawSpec `json:"-"`
	Timeline
	// Revision is that of the stored record.
	Revision int64 `json:"-"`
	// SpecError is set if Spec lacks fields that this build cannot decode. A newer build
	// may have written them. The leader can still place such a job, but this build cannot run it.
	SpecError error `json:"-"`
}

// FullSpec returns the spec in force with its kind and quota, as a node would declare it.
func (j *Job) FullSpec() Spec { return Spec{j.Spec, j.Kind == Queue, j.Quota} }

// Decode reads a stored job. It fails only if the record is corrupt.
func Decode(value []byte, revision int64) (Job, error) {
	var stored struct {
		Spec     Spec    `json:"spec"`
		Declared RawSpec `json:"declared"`
		Override RawSpec `json:"override"`
		Timeline
	}
	specErr := json.Unmarshal(value, &stored)
	if specErr != nil {
		record, err := DecodeRecord(value)
		if err != nil {
			return Job{Revision: revision}, err
		}
		stored.Declared, stored.Override, stored.Timeline = record.Declared, record.Override, record.Timeline
		stored.Spec, _ = record.Spec.Decode()
	}
	return Job{
		Spec: stored.Spec.Spec, Kind: stored.Spec.Kind(), Quota: stored.Spec.Quota, Declared: stored.Declared,
		Override: stored.Override, Timeline: stored.Timeline, Revision: revision, SpecError: specErr,
	}, nil
}

// DecodeRecord reads a stored job in order to change it. No field of its specs is lost.
func DecodeRecord(value []byte) (r Record, err error) {
	err = json.Unmarshal(value, &r)
	return r, err
}

// Decode returns the fields that this build can decode, and an error if there are others.
func (s RawSpec) Decode() (spec Spec, err error) {
	for field, value := range s {
		one, _ := json.Marshal(RawSpec{field: value}) // The value was decoded from JSON.
		next := spec
		if fieldErr := json.Unmarshal(one, &next); fieldErr != nil {
			err = fmt.Errorf("%s: %w", field, fieldErr)
		} else {
			spec = next
		}
	}
	return spec, err
}

// DecodeDeclared is Decode for a spec as a node declares it. The job has no Timeline.
func DecodeDeclared(spec json.RawMessage) (Job, error) {
	return Decode(slices.Concat([]byte(`{"spec":`), spec, []byte("}")), 0)
}

// SpecText returns a stored job's spec in force, undecoded. It is nil if the record is corrupt.
func SpecText(value []byte) json.RawMessage {
	var stored struct {
		Spec json.RawMessage `json:"spec"`
	}
	_ = json.Unmarshal(value, &stored)
	return stored.Spec
}
