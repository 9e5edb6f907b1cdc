package schedule

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// trim drops outer white space, and the invisible characters that come along
// with pasted text: byte-order marks, zero-width spaces and direction marks.
func trim(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, text))
}

// cutWord splits text at its first white space.
func cutWord(text string) (word, rest string) {
	i := strings.IndexFunc(text, unicode.IsSpace)
	if i < 0 {
		return text, ""
	}
	return text[:i], strings.TrimSpace(text[i:])
}

// advice guesses why r follows the text before it in a field. What it returns
// is empty or ready to append to a message.
func advice(r rune, before string) string {
	const fullWidth = '！' - '!' // from an ASCII character to its full-width form
	switch {
	case '！' <= r && r <= '～':
		return fmt.Sprintf("; it is a full-width character, so type %q", r-fullWidth)
	case r == utf8.RuneError || r == 0:
		return "; the text is not UTF-8"
	case r == '−' || r != '-' && unicode.Is(unicode.Pd, r):
		return "; type a plain '-'"
	case unicode.Is(unicode.Quotation_Mark, r) || r == '`':
		return "; leave out the quotes"
	case r == '?':
		return "; ? stands alone, and only for the day of month or day of week"
	case r == 'L' || r == 'l':
		return "; L goes in the day of month (L, L-2, LW) or after one weekday (FRIL)"
	case r == 'W' || r == 'w':
		return "; W follows a single day of the month (15W, LW)"
	case r == '#':
		return "; # follows a single weekday (FRI#3), and comments are not allowed"
	case r == '*' && before != "" && !strings.HasSuffix(before, "-") && !strings.HasSuffix(before, "/"):
		return "; is a space missing between two fields?"
	case r == '/' && strings.Contains(before, "/"):
		return "; a list item has at most one step"
	case r == '-' && (before == "" || strings.HasSuffix(before, ",") || strings.HasSuffix(before, "/")):
		return "; numbers cannot be negative"
	case r == '-':
		return "; a range is two values, as in 1-5"
	case r == '.':
		return "; values are whole numbers"
	case isLetter(r):
		return "; a number is needed, with no letters"
	}
	return ""
}

// nonASCII names the first character in text that is not ASCII, since it
// may look like one that is. Its result is empty or ready to append.
func nonASCII(text string) string {
	for _, r := range text {
		if r >= utf8.RuneSelf || r == 0 {
			return fmt.Sprintf("; it contains %q (%U)%s", r, r, advice(r, ""))
		}
	}
	return ""
}
