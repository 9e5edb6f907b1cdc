package rota

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
)

func stamp(t time.Time) string { return t.Format(time.RFC3339Nano) }

// stamp writes a time in the job's zone, in full, as the command line takes it.
func (v *jobView) stamp(t time.Time) string { return stamp(t.In(v.rules.Times().Location())) }

// command writes a call of the command line, quoted for a POSIX shell.
func (c *Client) command(verb, target string, flags ...string) string {
	if c.namespace != defaultNamespace {
		flags = append(flags, "--namespace="+c.namespace)
	}
	words := slices.Concat([]string{"rota", verb, target}, flags)
	if target == "" {
		words = slices.Delete(words, 2, 3)
	} else if strings.HasPrefix(target, "-") {
		words = slices.Concat(words[:2], flags, []string{"--", target})
	}
	for i, word := range words {
		if strings.ContainsFunc(word, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.,:/+=@", r)
		}) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// disagreement says which nodes declare what, given the nodes of each spec.
func disagreement(variants map[string][]string, nodes map[string]store.NodeInfo) string {
	var groups []string
	var specs []jobstate.RawSpec
	for spec, leases := range variants {
		names := make([]string, len(leases))
		for i, lease := range leases {
			names[i] = cmp.Or(nodes[lease].Name, lease)
		}
		slices.Sort(names)
		raw, _ := convert[jobstate.RawSpec](json.RawMessage(spec)) // A corrupt one differs in every field.
		groups, specs = append(groups, some(names)), append(specs, raw)
	}
	var fields []string
	for _, spec := range specs {
		for field, value := range spec {
			if slices.ContainsFunc(specs, func(other jobstate.RawSpec) bool { return string(other[field]) != string(value) }) {
				fields = append(fields, field)
			}
		}
	}
	slices.Sort(groups)
	slices.Sort(fields)
	return fmt.Sprintf("nodes disagree on %s: %s", strings.Join(slices.Compact(fields), ", "), strings.Join(groups, " against "))
}

// some lists the first few of many.
func some(items []string) string {
	const most = 5
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
