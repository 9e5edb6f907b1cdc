package registry

// Meter counts and paces what a session writes. The session's lanes call it concurrently.
type Meter interface {
	// Cost returns what a change does to etcd's space.
	Cost(*Change) Cost
	// BatchLimit returns the most bytes that a batch of several changes may send, and the most
	// that it may replace. 0 is no limit.
	BatchLimit() (sent, replaced int64)
	// Pace is called before a batch is sent whose Paced costs add up to paced, if that is over 0.
	// It may block. It moves the writes that may go now to the front, and returns their number and
	// Paced cost. It keeps a copy of each other write, and submits that again later.
	Pace(batch []Prepared, paced int64) (allowed int, spent int64)
	// Finished is called after each batch, with what Pace spent on it. If the batch landed,
	// revision is over 0, and added is what its lane has counted as Added.
	Finished(spent, added, revision int64)
}

// Bytes is an amount of etcd's space: what writes have Added, and what they have turned
// into history by a put or a delete.
type Bytes struct{ Added, Replaced int64 }

func (b Bytes) plus(other Bytes) Bytes {
	return Bytes{b.Added + other.Added, b.Replaced + other.Replaced}
}

// Cost is what a change does to etcd's space.
type Cost struct {
	Bytes
	// Paced is how much of Added must go through Meter.Pace.
	Paced int64
}

// Prepared is a write that a lane has taken. A pointer to one can be submitted again.
type Prepared struct {
	Write
	Cost Cost

	change Change
	built  bool
}

// Build returns the change that was built before.
func (p *Prepared) Build() Change { return p.change }
