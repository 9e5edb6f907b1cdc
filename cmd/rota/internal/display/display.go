// Package display writes lines, tables and JSON for a terminal.
//
// Whatever passes through it is safe to show: a character that could move the
// cursor, start an escape sequence or reorder text comes out as an escape.
package display

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

func unsafe(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return r == utf8.RuneError || r == '\uFEFF' || unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// Safe returns text as one line, with Go's escapes for control characters and invalid bytes.
func Safe(text string) string {
	return escape(text, func(character string) string { return strings.Trim(strconv.Quote(character), `"`) })
}

// SafeLines is Safe for text that may keep its line breaks and tabs.
func SafeLines(text string) string {
	return escape(text, func(character string) string {
		if character == "\n" || character == "\t" {
			return character
		}
		return Safe(character)
	})
}

func escape(text string, replace func(character string) string) string {
	var safe strings.Builder
	for {
		i := strings.IndexFunc(text, unsafe)
		if i < 0 {
			return safe.String() + text
		}
		_, size := utf8.DecodeRuneInString(text[i:])
		safe.WriteString(text[:i])
		safe.WriteString(replace(text[i : i+size]))
		text = text[i+size:]
	}
}

// Printer buffers output. Flush reports the first write that failed.
type Printer struct{ out *bufio.Writer }

// New returns a printer that writes to out.
func New(out io.Writer) *Printer { return &Printer{bufio.NewWriterSize(out, 64<<10)} }

// Flush writes out what is buffered.
func (p *Printer) Flush() error { return p.out.Flush() }

func (p *Printer) write(text string) { _, _ = p.out.WriteString(text) }

// Linef writes one line.
func (p *Printer) Linef(format string, args ...any) {
	p.write(Safe(fmt.Sprintf(format, args...)))
	p.write("\n")
}

// Text writes text after a margin. Its further lines are marked, so that a stack trace stays
// readable but cannot be mistaken for the program's own output.
func (p *Printer) Text(margin, text string) {
	mark := ""
	for line := range strings.Lines(text) {
		p.Linef("%s%s%s", margin, mark, strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
		mark = "| "
	}
}

// JSON writes a value on one line.
func (p *Printer) JSON(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// The encoder lets DEL, the C1 controls and the bidirectional ones through.
	p.write(escape(string(data), func(character string) string {
		r, _ := utf8.DecodeRuneInString(character)
		return fmt.Sprintf(`\u%04x`, r)
	}))
	p.write("\n")
	return nil
}
