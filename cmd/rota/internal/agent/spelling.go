package agent

import (
	"fmt"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// pattern holds, for each character of a text, the ways in which it may be written.
// Languages differ in which characters they escape, so each is matched by itself.
type pattern [][]string

func newPattern(text string) (p pattern) {
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		p, text = append(p, spellings(r, text[:size])), text[size:]
	}
	return p
}

var namedEscapes = map[rune][]string{
	' ': {"+"}, '\n': {"\r\n"}, '/': {`\/`},
	'&': {"&amp;"}, '<': {"&lt;"}, '>': {"&gt;"}, '"': {"&quot;"}, '\'': {"&apos;", "&#039;", `\'`},
}

// spellings returns a character as it is, in UTF-16, and escaped for URLs, JSON, HTML and
// string literals. raw is its bytes, which differ from r's if they are not UTF-8.
func spellings(r rune, raw string) []string {
	units := utf16.AppendRune(nil, r)
	var littleEndian []byte
	for _, unit := range units {
		littleEndian = append(littleEndian, byte(unit), byte(unit>>8))
	}
	all := []string{raw, string(r), string(littleEndian)}
	// Nothing escapes these.
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return all[1:]
	}
	quoted := strconv.Quote(raw)
	all = append(all, quoted[1:len(quoted)-1], fmt.Sprintf("&#%d;", r))
	for _, hex := range []string{"x", "X"} {
		all = append(all, formatEach("%%%02"+hex, []byte(raw)), formatEach(`\x%02`+hex, []byte(raw)),
			formatEach(`\u%04`+hex, units), fmt.Sprintf("&#x%"+hex+";", r))
	}
	return slices.Compact(slices.Sorted(slices.Values(append(all, namedEscapes[r]...))))
}

func formatEach[T byte | uint16](format string, units []T) string {
	var text []byte
	for _, unit := range units {
		text = fmt.Appendf(text, format, unit)
	}
	return string(text)
}

// match returns the length of the longest match at the start of text, or 0. open means that
// more text could make a match, or a longer one.
func (p pattern) match(text []byte) (length int, open bool) {
	// One spelling can be the start of another, so the characters so far can have several ends.
	ends, next := make([]int, 1, 8), make([]int, 0, 8)
	for _, character := range p {
		for _, at := range ends {
			for _, spelling := range character {
				switch n := min(len(spelling), len(text)-at); {
				case string(text[at:at+n]) != spelling[:n]:
				case n < len(spelling):
					open = true
				case !slices.Contains(next, at+n):
					next = append(next, at+n)
				}
			}
		}
		if len(next) == 0 {
			return 0, open
		}
		ends, next = next, ends[:0]
	}
	return slices.Max(ends), open
}
