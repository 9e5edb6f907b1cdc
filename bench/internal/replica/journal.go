package replica

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Step is how far a run has come.
type Step string

// The steps.
const (
	Started   Step = "started"
	Done      Step = "done"
	Cancelled Step = "cancelled"
)

// Entry is a line of a journal.
type Entry struct {
	Step       Step
	PID, Shard int
	Due, At    time.Time
}

// journal is a file with one unbuffered write for each entry, so it survives kill -9.
type journal struct {
	file *os.File
	pid  int
	work time.Duration
}

func openJournal(dir string, work time.Duration) (journal, error) {
	pid := os.Getpid()
	file, err := os.OpenFile(filepath.Join(dir, strconv.Itoa(pid)), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return journal{file, pid, work}, err
}

func (j journal) handle(ctx context.Context, shard int, due time.Time) error {
	write := func(step Step) error {
		return json.NewEncoder(j.file).Encode(Entry{step, j.pid, shard, due, time.Now()})
	}
	if err := write(Started); err != nil {
		return err
	}
	select {
	case <-time.After(j.work):
		return write(Done)
	case <-ctx.Done():
		return cmp.Or(write(Cancelled), ctx.Err())
	}
}

// ReadJournals returns the entries of every replica that wrote to dir, oldest first.
func ReadJournals(dir string) ([]Entry, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, file := range files {
		if entries, err = appendJournal(entries, filepath.Join(dir, file.Name())); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.At.Compare(b.At) })
	return entries, nil
}

func appendJournal(entries []Entry, path string) ([]Entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	for decoder := json.NewDecoder(file); ; {
		var entry Entry
		// The last line is torn if a kill or this read came in mid-write.
		if err := decoder.Decode(&entry); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return entries, nil
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
}
