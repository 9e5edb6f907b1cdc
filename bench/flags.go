package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// choices is a flag that takes some of a fixed set of names, separated by commas.
type choices[Name ~string] struct {
	chosen *[]Name
	all    []Name
}

// someOf keeps what is in chosen as the default, or else chooses all.
func someOf[Name ~string](chosen *[]Name, all ...Name) choices[Name] {
	if *chosen == nil {
		*chosen = all
	}
	return choices[Name]{chosen, all}
}

func (c choices[Name]) Set(text string) error {
	*c.chosen = nil
	for name := range strings.SplitSeq(text, ",") {
		if !slices.Contains(c.all, Name(name)) {
			return fmt.Errorf("%q is not among %s", name, join(c.all))
		}
		*c.chosen = append(*c.chosen, Name(name))
	}
	return nil
}

func (c choices[Name]) String() string { return join(*c.chosen) }

func (c choices[Name]) Type() string { return "names" }

func join[Name ~string](names []Name) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, ",")
}

func atLeast[Number int | time.Duration](flag string, value, least Number) error {
	if value < least {
		return fmt.Errorf("--%s: %v is less than %v", flag, value, least)
	}
	return nil
}

func wholeSeconds(flag string, value, least time.Duration) error {
	if value%time.Second != 0 {
		return fmt.Errorf("--%s: %v is not whole seconds", flag, value)
	}
	return atLeast(flag, value, least)
}
