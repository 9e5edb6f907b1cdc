package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Reader follows a ledger while it grows.
type Reader struct {
	File io.Reader

	events []Event
	// unread is the start of a line that is still being written.
	unread []byte
}

// Events returns all events so far. The caller must not change them.
func (r *Reader) Events() ([]Event, error) {
	more, err := io.ReadAll(r.File)
	if err != nil {
		return nil, err
	}
	r.unread = append(r.unread, more...)
	for {
		line, rest, whole := bytes.Cut(r.unread, []byte("\n"))
		if !whole {
			return r.events, nil
		}
		if r.unread = rest; len(line) == 0 {
			continue
		}
		var e Event
		switch err := json.NewDecoder(bytes.NewReader(line)).Decode(&e); {
		case err == nil:
			r.events = append(r.events, e)
		case !errors.Is(err, io.ErrUnexpectedEOF): // A torn line's process died before it could act on it.
			return nil, fmt.Errorf("ledger: line %q: %w", line, err)
		}
	}
}
