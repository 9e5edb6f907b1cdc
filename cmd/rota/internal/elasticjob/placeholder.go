package elasticjob

import (
	"fmt"
	"regexp"
	"strings"
)

// maxNesting is how deep placeholders can refer to one another.
const maxNesting = 16

var mavenPlaceholder = regexp.MustCompile(`^@[\w.-]+@$`)

// resolver fills in ${key} and ${key:default} from the file alone. The environment
// of the import is not that of the service, so it is not read.
type resolver struct {
	// values is by relaxed key.
	values map[string]string
	room   int
}

func newResolver(d document) *resolver {
	r := &resolver{values: map[string]string{}, room: maxExpansion}
	for _, s := range d {
		r.values[relax(s.key)] = s.value
	}
	return r
}

// resolve calls defaulted with each key whose default it takes.
func (r *resolver) resolve(text string, depth int, defaulted func(key string)) (string, error) {
	r.room -= len(text) + 1
	if r.room < 0 {
		return "", errTooLarge
	}
	if mavenPlaceholder.MatchString(text) {
		return "", fmt.Errorf("%s is filled in by a build; import the file that the build writes", text)
	}
	var done strings.Builder
	for {
		before, inside, after, found := cutPlaceholder(text)
		if !found {
			return done.String() + text, nil
		}
		key, fallback, hasDefault := strings.Cut(inside, ":")
		value, known := r.values[relax(key)]
		switch {
		case depth == maxNesting:
			return "", fmt.Errorf("the placeholder %.80q refers to itself, or is nested too deeply", key)
		case !known && !hasDefault:
			return "", fmt.Errorf("the placeholder %.80q is not set in this file; replace it with its value", key)
		case !known:
			value = fallback
			defaulted(key)
		}
		value, err := r.resolve(value, depth+1, defaulted)
		if err != nil {
			return "", err
		}
		done.WriteString(before + value)
		text = after
	}
}

// cutPlaceholder finds the first ${...}, whose braces may nest.
func cutPlaceholder(text string) (before, inside, after string, found bool) {
	before, rest, _ := strings.Cut(text, "${")
	open := 1
	for i, r := range rest {
		switch r {
		case '{':
			open++
		case '}':
			open--
			if open == 0 {
				return before, rest[:i], rest[i+1:], true
			}
		}
	}
	return "", "", "", false
}
