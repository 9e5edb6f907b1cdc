package agent

import (
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
)

// mask holds the patterns to hide in output and errors, by the bytes that they can start
// with. It is nil if there are none.
type mask [][]pattern

// minPart is the shortest part of a secret that is hidden by itself. Shorter ones, such as "Bearer"
// or "postgres", are ordinary words.
const minPart = 12

// newMask hides each secret and its longer parts, however they are escaped.
func newMask(secrets []string) mask {
	if len(secrets) == 0 {
		return nil
	}
	var texts []string
	for _, secret := range secrets {
		parts := strings.FieldsFunc(secret, func(r rune) bool { return strings.ContainsRune(" \r\n/?&=:@", r) })
		parts = slices.DeleteFunc(parts, func(part string) bool { return len(part) < minPart })
		if address, err := url.Parse(secret); err == nil {
			if password, _ := address.User.Password(); password != "" {
				parts = append(parts, password)
			}
		}
		for _, text := range append(parts, strings.TrimSpace(secret)) {
			// A server that quotes a request may escape again what the agent has already escaped.
			texts = append(texts, text, escapeJSON(text), escapeURL(text), html.EscapeString(text))
		}
	}
	slices.Sort(texts)
	m := make(mask, 256)
	for _, text := range slices.Compact(texts) {
		p := newPattern(text)
		for first := range m {
			if slices.ContainsFunc(p[0], func(spelling string) bool { return int(spelling[0]) == first }) {
				m[first] = append(m[first], p)
			}
		}
	}
	return m
}

// error returns err with a masked text.
func (m mask) error(err error) error {
	var text strings.Builder
	w := m.writer(&text)
	_, _ = io.WriteString(w, err.Error())
	w.flush()
	return maskedError{text.String(), err}
}

type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string { return e.text }

func (e maskedError) Unwrap() error { return e.cause }

func (m mask) writer(out io.Writer) *maskWriter { return &maskWriter{mask: m, out: out} }

// maskWriter writes *** in place of each stretch of secrets, however the writes split it.
// It ignores the errors of out.
type maskWriter struct {
	mask mask
	out  io.Writer
	// held may be the start of a secret, and secret marks its bytes that are part of one.
	held   []byte
	secret []bool
	// hiding means that the last byte to be passed on was secret.
	hiding bool
}

func (w *maskWriter) Write(p []byte) (int, error) {
	if len(w.mask) == 0 {
		return w.out.Write(p)
	}
	w.held, w.secret = append(w.held, p...), append(w.secret, make([]bool, len(p))...)
	safeToWrite := len(w.held)
	for at, first := range w.held {
		for _, candidate := range w.mask[first] {
			length, open := candidate.match(w.held[at:])
			for i := range length {
				w.secret[at+i] = true
			}
			if open {
				safeToWrite = min(safeToWrite, at)
			}
		}
	}
	w.pass(safeToWrite)
	return len(p), nil
}

// flush passes on what was held back.
func (w *maskWriter) flush() { w.pass(len(w.held)) }

func (w *maskWriter) pass(n int) {
	shown := make([]byte, 0, n)
	for i, secret := range w.secret[:n] {
		if !secret {
			shown = append(shown, w.held[i])
		} else if !w.hiding {
			shown = append(shown, "***"...)
		}
		w.hiding = secret
	}
	_, _ = w.out.Write(shown)
	w.held, w.secret = slices.Delete(w.held, 0, n), slices.Delete(w.secret, 0, n)
}
