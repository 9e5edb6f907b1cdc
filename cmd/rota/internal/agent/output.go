package agent

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// maxFailure is how much of an error's text Rota stores.
	maxFailure = 2 << 10
	// maxLine is where a longer line is split.
	maxLine = 64 << 10
	// timeLayout is RFC 3339, of a fixed width.
	timeLayout = "2006-01-02T15:04:05.000Z07:00"
)

// tail keeps the end of what is written to it.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	if extra := len(t.kept) - maxFailure; extra > 0 {
		t.kept = slices.Delete(t.kept, 0, characterStart(t.kept, extra))
	}
	return len(p), nil
}

// explain adds as much of the tail to err as Rota will store.
func (t *tail) explain(err error) error {
	text := strings.TrimSpace(printable(string(t.kept)))
	room := maxFailure - len(err.Error()) - len(": ...")
	if text == "" || room <= 0 {
		return err
	}
	if len(text) > room {
		text = "..." + strings.ToValidUTF8(text[len(text)-room:], "")
	}
	return fmt.Errorf("%w: %s", err, text)
}

// printable drops terminal control characters, and replaces broken UTF-8.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// lines passes output on in whole lines, so that shards do not garble each other. Each
// starts with the time and the prefix.
type lines struct {
	out     io.Writer
	prefix  string
	pending []byte
}

func (l *lines) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(part, []byte("\n"))
		l.pending = append(l.pending, text...)
		for len(l.pending) > maxLine {
			l.emit(characterStart(l.pending, maxLine))
		}
		if ended {
			l.emit(len(l.pending))
		}
	}
	return len(p), nil
}

func (l *lines) flush() {
	if len(l.pending) > 0 {
		l.emit(len(l.pending))
	}
}

// emit passes on the first n pending bytes as a line.
func (l *lines) emit(n int) {
	// A log that cannot be written is no reason to fail the run.
	_, _ = fmt.Fprintf(l.out, "%s %s%s\n", time.Now().Format(timeLayout), l.prefix, l.pending[:n])
	l.pending = slices.Delete(l.pending, 0, n)
}

// characterStart returns where the character starts that text[at] is part of, or at if
// the text is not UTF-8 there.
func characterStart(text []byte, at int) int {
	for i := at; i >= 0 && i > at-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) {
			return i
		}
	}
	return at
}
