// Package health keeps the list of what is wrong right now.
package health

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"
)

// List holds at most one problem for each topic, and logs each change once.
type List struct {
	log *zap.Logger

	mu       sync.Mutex
	problems map[string]string
}

// NewList returns an empty list. The logger must not block.
func NewList(log *zap.Logger) *List {
	return &List{log: log, problems: map[string]string{}}
}

// Set records the state of a topic; a nil error clears it.
func (l *List) Set(topic string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	was, listed := l.problems[topic]
	switch {
	case err != nil && err.Error() != was:
		l.problems[topic] = err.Error()
		l.log.Warn(topic, zap.Error(err))
	case err == nil && listed:
		delete(l.problems, topic)
		l.log.Info("resolved: " + topic)
	}
}

// Has reports whether there is a problem about a topic.
func (l *List) Has(topic string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, listed := l.problems[topic]
	return listed
}

// Clear drops the topics that start with prefix, whose reporter has gone.
func (l *List) Clear(prefix string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.problems, func(topic, _ string) bool { return strings.HasPrefix(topic, prefix) })
}

// All returns the problems, sorted by topic.
func (l *List) All() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var list []string
	for _, topic := range slices.Sorted(maps.Keys(l.problems)) {
		list = append(list, topic+": "+l.problems[topic])
	}
	return list
}
