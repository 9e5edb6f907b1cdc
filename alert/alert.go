// Package alert posts to a webhook when a job or queue needs an operator's attention.
//
// [Watch] reads etcd through a rota.Client, so run it in a separate process from the nodes: it then
// notices overdue runs when they are all down. "rota monitor" does that.
//
// It keeps its state in memory. After a restart it reports again what is still wrong, including
// every open window, no matter when it failed. Two observers report everything twice.
package alert

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// Kind says what an alert is about.
type Kind string

// These are events, each reported once.
const (
	// Failed runs have used up their retries.
	Failed Kind = "failed"
	// Lost runs were at-most-once and were interrupted, or were follow-ups that were given up.
	Lost Kind = "lost"
	// FailedTasks have used up their retries, and wait in their queue for an operator.
	FailedTasks Kind = "failed tasks"
)

// These are conditions, reported when they begin, at each Config.Repeat and when they end.
const (
	// Overdue runs or tasks should have started more than rota.OverdueAfter ago.
	Overdue Kind = "overdue"
	// Parked shards have a run that keeps killing its node.
	Parked Kind = "parked"
	// Stuck shards or tasks have a handler that ignores cancellation.
	Stuck Kind = "stuck"
	// NoNode means that no node runs a broadcast, or a queue that holds tasks. It covers the cases
	// that cannot show as overdue.
	NoNode Kind = "no node"
	// Blocked jobs cannot continue without an operator: a follow-up waits for a failed or stopped
	// upstream, a resize does not finish, or a shard's progress is in the future.
	Blocked Kind = "blocked"
	// Invalid jobs have a corrupt record, or can never run.
	Invalid Kind = "invalid"
	// Unreachable means that etcd cannot be read. It has no Job.
	Unreachable Kind = "etcd unreachable"
)

func (k Kind) event() bool { return k == Failed || k == Lost || k == FailedTasks }

// Alert is one kind of problem in one job or queue.
type Alert struct {
	Kind Kind   `json:"kind"`
	Job  string `json:"job,omitempty"`
	// Others are further jobs, when many enter or leave one condition together.
	Others []string `json:"others,omitempty"`
	// Resolved means that a condition has ended.
	Resolved bool `json:"resolved,omitempty"`
	// Count is how many runs or tasks there were, or how many shards are in the condition.
	Count int `json:"count,omitempty"`
	// Shards lists the affected shards of Job in order, up to 100.
	Shards []int `json:"shards,omitempty"`
	// At is when it was noticed.
	At time.Time `json:"at"`
	// Detail describes the latest case, with the handler's error if there is one.
	Detail string `json:"detail,omitempty"`
}

const maxShards = 100

// String returns one line of under 800 bytes, with no control characters.
func (a Alert) String() string {
	const shown = 8
	line := strings.ToUpper(string(a.Kind))
	if a.Resolved {
		line = fmt.Sprintf("RESOLVED (%s)", a.Kind)
	}
	if a.Job != "" {
		line += " " + truncate(a.Job, 256)
	}
	switch {
	case len(a.Others) > 0:
		line += " and " + count(len(a.Others), "other job")
	case len(a.Shards) > shown:
		line += fmt.Sprintf(", shards %s and more", numbers(a.Shards[:shown]))
	case len(a.Shards) > 1:
		line += ", shards " + numbers(a.Shards)
	case len(a.Shards) == 1:
		line += ", shard " + numbers(a.Shards)
	}
	if a.Kind == FailedTasks {
		line += ", " + count(a.Count, "task")
	} else if a.Kind.event() {
		line += ", " + count(a.Count, "run")
	}
	if a.Detail != "" {
		line += ": " + truncate(a.Detail, 300)
	}
	return line
}

// Message is what is sent at one time.
type Message struct {
	Namespace string  `json:"namespace"`
	Alerts    []Alert `json:"alerts"`
	// Held counts the alerts that did not fit. They come in later messages.
	Held int `json:"held,omitempty"`
}

// Text returns a line for each alert. Chat mentions in it are escaped. For a message from Watch it
// is within the 2,048 bytes that WeCom accepts.
func (m Message) Text() string {
	lines := []string{fmt.Sprintf("Rota, namespace %s:", truncate(m.Namespace, 256))}
	for _, a := range m.Alerts {
		lines = append(lines, a.String())
	}
	if m.Held > 0 {
		lines = append(lines, fmt.Sprintf("(%d more to follow)", m.Held))
	}
	return strings.Join(lines, "\n")
}

var (
	mentionMarks = strings.NewReplacer("@", "＠", "<!", "<！")
	atTag        = regexp.MustCompile(`(?i)<([/\pC\pZ]*at)`)
)

// escapeMentions substitutes similar-looking characters for those that start a chat mention: @all,
// <@user>, <!channel>, and Feishu's <at user_id="all">.
func escapeMentions(text string) string {
	return atTag.ReplaceAllString(mentionMarks.Replace(text), "＜$1")
}

// truncate turns a user's text into one line with no mentions, of at most limit bytes plus an
// ellipsis.
func truncate(text string, limit int) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Bidi_Control)
	})
	text = escapeMentions(strings.Join(words, " "))
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func numbers(list []int) string { return strings.Trim(fmt.Sprint(list), "[]") }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
