package window

// Opener opens windows that no shard has run for, in the shards of one generation.
type Opener struct {
	generation int64
	records    map[Subject]Windows
	// former are the subjects of earlier generations, and openBefore what has been worked out from their records.
	former     []Subject
	openBefore map[Window]bool
}

// NewOpener takes all of a job's records, and does not change them.
func NewOpener(generation int64, records map[Subject]Windows) Opener {
	o := Opener{generation: generation, records: records, openBefore: map[Window]bool{}}
	for subject := range records {
		if subject.Generation < generation {
			o.former = append(o.former, subject)
		}
	}
	return o
}

// Open returns the records that change when the windows are opened on one shard.
func (o Opener) Open(shard int, inputs Inputs, failures ...Failure) map[Subject]*Windows {
	changed := map[Subject]*Windows{}
	for _, failure := range failures {
		if o.isOpenInFormerLayout(failure.Window) {
			continue
		}
		subject := SubjectOf(o.generation, shard, failure.Window)
		if changed[subject] == nil {
			changed[subject] = new(o.records[subject])
			changed[subject].Inputs = inputs
		}
		changed[subject].Fail(failure, Past{})
	}
	return changed
}

// isOpenInFormerLayout reports whether every shard of an earlier layout has the window open. A resize
// can come between opening a window and recording that this is done, and it must not run in both layouts.
func (o Opener) isOpenInFormerLayout(w Window) bool {
	open, known := o.openBefore[w]
	if known {
		return open
	}
	shards := map[int64]int{}
	for _, subject := range o.former {
		if record := o.records[subject]; subject == SubjectOf(subject.Generation, subject.Shard, w) && record.Open.Has(w) {
			shards[subject.Generation]++
			open = open || shards[subject.Generation] == record.Shards
		}
	}
	o.openBefore[w] = open
	return open
}
