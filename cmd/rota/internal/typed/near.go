package typed

import (
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Near returns the names that text may be a typo for: the closest in spelling, or failing that,
// those that contain it.
func Near(text string, names []string) []string {
	var closest, containing []string
	text = strings.ToLower(strings.TrimSpace(text))
	length := utf8.RuneCountInString(text)
	best := min(length/4+1, 4)
	for _, name := range names {
		lower := strings.ToLower(name)
		if text != "" && strings.Contains(lower, text) {
			containing = append(containing, name)
		}
		if extra := utf8.RuneCountInString(lower) - length; extra > best || -extra > best {
			continue
		}
		if distance := levenshtein.ComputeDistance(text, lower); distance < best {
			best, closest = distance, []string{name}
		} else if distance == best {
			closest = append(closest, name)
		}
	}
	if closest == nil {
		return containing
	}
	return closest
}
