// Package names checks the names that users choose, makes them safe as one segment of
// a key or a run ID, and checks and writes the lists of shards and the times in messages.
package names

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxLen is the longest name, in bytes.
const MaxLen = 256

// Check reports why name cannot be used. It refuses what an operator could not
// see or type back: control characters and space at either end.
func Check(name string) error {
	switch {
	case name == "":
		return errors.New("must not be empty")
	case len(name) > MaxLen:
		return fmt.Errorf("is %d bytes long; the limit is %d", len(name), MaxLen)
	case !utf8.ValidString(name):
		return fmt.Errorf("%q is not valid UTF-8", name)
	case strings.TrimSpace(name) != name:
		return fmt.Errorf("%q starts or ends with white space", name)
	}
	for _, r := range name {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) || r == '\uFEFF' {
			return fmt.Errorf("%q contains the invisible character %U", name, r)
		}
	}
	return nil
}

var (
	escaper   = strings.NewReplacer("%", "%25", "/", "%2F")
	unescaper = strings.NewReplacer("%25", "%", "%2F", "/")
)

// Escape hides the separator and leaves all else readable. Stored keys and
// users' unique indexes depend on its output, so it must never change.
func Escape(name string) string {
	if !strings.ContainsAny(name, "%/") {
		return name
	}
	return escaper.Replace(name)
}

// Unescape reverses Escape.
func Unescape(segment string) string {
	if !strings.Contains(segment, "%") {
		return segment
	}
	return unescaper.Replace(segment)
}

// maxLabels keeps a registration, which every node watches, small.
const maxLabels = 64

// CheckLabels checks a node's labels or a job's selector. Values may be empty.
func CheckLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return fmt.Errorf("has %d entries; the limit is %d", len(labels), maxLabels)
	}
	for key, value := range labels {
		if err := Check(key); err != nil {
			return fmt.Errorf("key %w", err)
		}
		if err := Check(value); err != nil && value != "" {
			return fmt.Errorf("value of %q: %w", key, err)
		}
	}
	return nil
}
