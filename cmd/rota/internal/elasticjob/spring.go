package elasticjob

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"

	"github.com/rota/rota/cmd/rota/internal/agent/source"
)

// setting is one key of a Spring configuration, with dots between its levels.
type setting struct{ key, value string }

// document is one part of a file, between "---" or "#---" lines.
type document []setting

// maxExpansion bounds the bytes that aliases and placeholders can grow to.
const maxExpansion = 8 * source.MaxSize

var (
	errTooLarge = fmt.Errorf("aliases or placeholders expand to more than %d MiB", maxExpansion>>20)

	propertiesBreak = regexp.MustCompile(`(?m)^[#!]---[ \t]*$`)
	// surrogates also matches an escaped backslash, so as to step over it.
	surrogates = regexp.MustCompile(`\\\\|(\\u[dD][89a-fA-F][[:xdigit:]]{2})+`)
	// mavenValue is not YAML until a build has replaced it, but is common in sources.
	mavenValue = regexp.MustCompile(`(?m)^( *[\w.-]+: +)(@[\w.-]+@) *$`)
)

func readProperties(text string) ([]document, error) {
	var documents []document
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	line := 1
	for _, part := range propertiesBreak.Split(text, -1) {
		loaded, err := loader.LoadBytes([]byte(surrogates.ReplaceAllStringFunc(part, joinSurrogates) + "\n"))
		if err != nil {
			return nil, fmt.Errorf("counting from line %d: %w", line, err)
		}
		line += strings.Count(part, "\n")
		var d document
		for _, key := range loaded.Keys() {
			d = append(d, setting{key, loaded.GetString(key, "")})
		}
		documents = append(documents, d)
	}
	return documents, nil
}

// joinSurrogates decodes a character that Java writes as two escapes, which the
// library would turn into two U+FFFD.
func joinSurrogates(escapes string) string {
	var text string
	if escapes == `\\` || json.Unmarshal([]byte(`"`+escapes+`"`), &text) != nil {
		return escapes
	}
	return text
}

func readYAML(text string) ([]document, error) {
	nodes, err := source.Documents(mavenValue.ReplaceAllString(text, `$1"$2"`))
	if err != nil {
		return nil, err
	}
	var documents []document
	room := maxExpansion
	for _, node := range nodes {
		var tree any
		if err := source.NewDecoder().DecodeFromNode(node, &tree); err != nil {
			return nil, source.Explain(err)
		}
		var d document
		if !d.flatten("", tree, &room) {
			return nil, errTooLarge
		}
		slices.SortFunc(d, func(a, b setting) int { return cmp.Compare(a.key, b.key) })
		documents = append(documents, d)
	}
	return documents, nil
}

// flatten adds the leaves of a tree, and reports whether there was room.
func (d *document) flatten(key string, tree any, room *int) bool {
	const overhead = 32
	*room -= overhead + len(key)
	switch tree := tree.(type) {
	case map[string]any:
		for name, child := range tree {
			if *room < 0 || !d.flatten(strings.TrimPrefix(key+"."+name, "."), child, room) {
				return false
			}
		}
	case []any:
		for i, child := range tree {
			if *room < 0 || !d.flatten(fmt.Sprintf("%s[%d]", key, i), child, room) {
				return false
			}
		}
	case nil:
		*d = append(*d, setting{key, ""})
	default:
		value := fmt.Sprint(tree)
		*room -= len(value)
		*d = append(*d, setting{key, value})
	}
	return *room >= 0
}

var relaxer = strings.NewReplacer("-", "", "_", "", "[", ".", "]", "")

// relax normalises a key, so that all spellings that Spring treats as the same key are equal.
func relax(key string) string {
	return strings.ReplaceAll(relaxer.Replace(strings.ToLower(key)), "..", ".")
}

var profileKey = regexp.MustCompile(`^spring\.(profiles|config\.activate\.onprofile)(\.\d+)?$`)

// conditions returns the profiles that d is for, whether they are a list or separated by commas.
func (d document) conditions() []string {
	var items []string
	for _, s := range d {
		if profileKey.MatchString(relax(s.key)) {
			for item := range strings.SplitSeq(s.value, ",") {
				items = append(items, strings.TrimSpace(item))
			}
		}
	}
	return items
}

// activate joins the documents that apply under the profiles, later ones last. Spring learns its
// profiles at launch, so if any document depends on them they must be given.
func activate(documents []document, profiles []string) (document, error) {
	var joined document
	for _, d := range documents {
		conditions := d.conditions()
		active := len(conditions) == 0
		for _, condition := range conditions {
			if len(profiles) == 0 {
				return nil, fmt.Errorf("a part is for the profile %q; choose with --profile, or --profile default for none", condition)
			}
			if strings.ContainsAny(condition, "&|()") {
				return nil, errors.New("profile expressions are not supported; keep only the parts that apply")
			}
			name, negated := strings.CutPrefix(condition, "!")
			active = active || slices.Contains(profiles, name) != negated
		}
		if active {
			joined = append(joined, d...)
		}
	}
	return joined, nil
}
