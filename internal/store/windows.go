package store

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/registry"
)

// WindowsID names a record of open windows: that of a recurring task if Task is set,
// and otherwise that of the Subject.
type WindowsID struct {
	// Job is a job or a queue.
	Job string
	window.Subject
	Task string
}

// taskSubjects starts the rest of a task's key, where a shard's has its generation.
const taskSubjects = "task/"

func (id WindowsID) key() string {
	switch shard := generationDir(windowsDir, id.Job, id.Generation) + strconv.Itoa(id.Shard); {
	case id.Task != "":
		return jobDir(windowsDir, id.Job) + taskSubjects + id.Task
	case id.Trigger != 0:
		return shard + "/" + strconv.FormatInt(id.Trigger, 10)
	default:
		return shard
	}
}

func (id WindowsID) irregularKey() string {
	return generationDir(irregularDir, id.Job, id.Generation) + strconv.Itoa(id.Shard)
}

// parseWindowsID reads a key in windowsDir or irregularDir.
func parseWindowsID(key string) (id WindowsID, ok bool) {
	_, key, _ = strings.Cut(key, "/")
	name, rest, _ := strings.Cut(key, "/")
	id.Job = names.Unescape(name)
	if task, isTask := strings.CutPrefix(rest, taskSubjects); isTask {
		id.Task = task
		return id, true
	}
	var numbers [3]int64
	for i, digits := range strings.SplitN(rest, "/", len(numbers)) {
		number, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return id, false
		}
		numbers[i] = number
	}
	id.Subject = window.Subject{Generation: numbers[0], Shard: int(numbers[1]), Trigger: numbers[2]}
	return id, validShard(id.Shard)
}

// StoredWindows is a record of open windows as read.
type StoredWindows struct {
	window.Windows
	ID WindowsID
	// Revision is 0 if there is no record.
	Revision int64
}

// storedWindows turns a corrupt record into one that says so, which stays open.
func storedWindows(id WindowsID, e Entry) StoredWindows {
	if !e.Exists() {
		return StoredWindows{ID: id}
	}
	windows, err := decode[window.Windows](id.key(), e)
	if err != nil {
		windows = window.Windows{Missing: err.Error()}
	}
	return StoredWindows{windows, id, e.Revision}
}

// Edit stores the record as it now is, if nobody has changed it since it was read.
func (w *StoredWindows) Edit() Edit {
	return edit(putOrDelete(w.ID.key(), &w.Windows, !w.Empty())).ifAt(w.ID.key(), w.Revision)
}

// Windows calls each with the records of a job, or of all jobs if the name is empty.
func (s *Store) Windows(ctx context.Context, job string, each func(StoredWindows)) error {
	if s.windows != nil {
		return s.windows(ctx, job, each)
	}
	dir := windowsDir
	if job != "" {
		dir = jobDir(windowsDir, job)
	}
	return s.scan(ctx, dir, func(key string, e Entry) {
		if id, ok := parseWindowsID(key); ok {
			each(storedWindows(id, e))
		}
	})
}

// ChangeWindows reads a record and returns the edit that stores it changed. If that is
// refused, the caller starts over.
func (s *Store) ChangeWindows(ctx context.Context, id WindowsID, change func(*window.Windows)) (Edit, error) {
	entry, err := s.conn.Get(ctx, id.key())
	if err != nil {
		return Edit{}, err
	}
	stored := storedWindows(id, entry)
	change(&stored.Windows)
	return stored.Edit(), nil
}

// Irregular reads the irregular windows of a generation, by shard. See window.Change.
func (s *Store) Irregular(ctx context.Context, job string, generation int64) (map[int]window.Ranges, error) {
	all := map[int]window.Ranges{}
	return all, s.scan(ctx, generationDir(irregularDir, job, generation), func(key string, e Entry) {
		if id, ok := parseWindowsID(key); ok {
			all[id.Shard], _ = decode[window.Ranges](key, e) // A corrupt one is replaced.
		}
	})
}

// ApplyChanges reads what the changes concern, and returns the edit that makes them all.
func (s *Store) ApplyChanges(ctx context.Context, job string, changes ...window.Change) (Edit, error) {
	ids, keys := changedKeys(job, changes)
	entries, err := s.conn.GetAll(ctx, keys...)
	if err != nil {
		return Edit{}, err
	}
	return applyChanges(ids, entries, changes), nil
}

// changedKeys returns the subjects of the changes, and two keys for each.
func changedKeys(job string, changes []window.Change) (ids []WindowsID, keys []string) {
	for i := range changes {
		if id := (WindowsID{Job: job, Subject: changes[i].Subject}); !slices.Contains(ids, id) {
			ids, keys = append(ids, id), append(keys, id.key(), id.irregularKey())
		}
	}
	return ids, keys
}

// applyChanges takes the entries of changedKeys.
func applyChanges(ids []WindowsID, entries []Entry, changes []window.Change) (all Edit) {
	for i, id := range ids {
		open, storedIrregular := entries[2*i], entries[2*i+1]
		stored := storedWindows(id, open)
		irregular, _ := decode[window.Ranges]("", storedIrregular) // A corrupt one is replaced.
		addsIrregular := false
		for k := range changes {
			if c := &changes[k]; c.Subject == id.Subject {
				c.Apply(&stored.Windows, &irregular)
				addsIrregular = addsIrregular || len(c.Irregular) > 0
			}
		}
		if next := stored.Edit(); !bytes.Equal(next.change.Then[0].Value, open.Value) {
			all = all.And(next)
		}
		if key := id.irregularKey(); addsIrregular {
			all = all.And(edit(put(key, irregular)).ifAt(key, storedIrregular.Revision))
		}
	}
	// etcd refuses a put inside a range that it removes. The next success removes that range.
	last := &changes[len(changes)-1]
	triggers := WindowsID{Job: ids[0].Job, Subject: last.Subject}.key() + "/"
	if last.Supersedes && !slices.ContainsFunc(all.change.Then, func(o registry.Op) bool { return strings.HasPrefix(o.Key, triggers) }) {
		all.change.Then = append(all.change.Then, registry.DeleteDir(triggers))
	}
	return all
}

// WindowOpener is a window.Opener that returns edits to a job's records as they were read.
type WindowOpener struct {
	opener    window.Opener
	job       string
	layout    jobstate.Layout
	revisions map[window.Subject]int64
}

// NewWindowOpener returns an opener for the shards of a layout.
func NewWindowOpener(job string, layout jobstate.Layout, stored []StoredWindows) WindowOpener {
	records, revisions := map[window.Subject]window.Windows{}, map[window.Subject]int64{}
	for _, w := range stored {
		records[w.ID.Subject], revisions[w.ID.Subject] = w.Windows, w.Revision
	}
	return WindowOpener{window.NewOpener(layout.Generation, records), job, layout, revisions}
}

// Open returns the edits that open the windows on one shard, one edit for each record.
func (o WindowOpener) Open(shard int, failures ...window.Failure) (edits []Edit) {
	for subject, changed := range o.opener.Open(shard, o.layout.Inputs(shard), failures...) {
		edits = append(edits, (&StoredWindows{*changed, WindowsID{Job: o.job, Subject: subject}, o.revisions[subject]}).Edit())
	}
	return edits
}
