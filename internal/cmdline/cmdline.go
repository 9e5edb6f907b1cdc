// Package cmdline writes calls of the rota command that a person can paste into a POSIX shell.
package cmdline

import (
	"slices"
	"strings"
	"unicode"
)

// DefaultNamespace is the namespace of a node, client or command that names none.
const DefaultNamespace = "default"

// Write returns the command for a verb. The target is a job, a queue, a node or "".
func Write(namespace, verb, target string, args ...string) string {
	if namespace != DefaultNamespace {
		args = append(slices.Clip(args), "--namespace="+namespace)
	}
	switch {
	case strings.HasPrefix(target, "-"): // It would be read as a flag.
		args = append(slices.Clip(args), "--", target)
	case target != "":
		args = append([]string{target}, args...)
	}
	return "rota " + verb + quoteAll(args)
}

// AddFlags adds flags to a command that Write returned.
func AddFlags(command string, flags ...string) string {
	if !strings.Contains(command, " -- ") {
		return command + quoteAll(flags)
	}
	// Nothing after "--" is read as a flag, so these follow the verb.
	words := strings.SplitN(command, " ", 3)
	return "rota " + words[1] + quoteAll(flags) + " " + words[2]
}

// quoteAll puts a space before each word.
func quoteAll(words []string) string {
	var text strings.Builder
	for _, word := range words {
		text.WriteString(" " + Quote(word))
	}
	return text.String()
}

// Quote quotes a word, if the shell needs that.
func Quote(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.,:/+=@", r)
	}
	if word == "" || strings.ContainsFunc(word, special) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}
