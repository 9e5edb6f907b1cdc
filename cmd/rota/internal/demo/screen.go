package demo

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"
)

// style is an ANSI graphics code.
type style string

const (
	bold  style = "1"
	faint style = "2"
	red   style = "1;31"
	green style = "1;32"
)

var replicaStyles = map[string]style{"A": "1;36", "B": "1;33", "C": "1;35", "D": green}

// screen only ever appends lines, so a pipe gets what a terminal does, without colour.
type screen struct {
	out    io.Writer
	colour bool
}

func newScreen(out io.Writer) *screen { return &screen{out, supportsColour(out)} }

func supportsColour(out io.Writer) bool {
	file, ok := out.(*os.File)
	// Of the Windows consoles, only Windows Terminal reads ANSI codes by default.
	oldConsole := runtime.GOOS == "windows" && os.Getenv("WT_SESSION") == ""
	if !ok || oldConsole || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func (s *screen) paint(style style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

func (s *screen) line(format string, args ...any) {
	_, _ = fmt.Fprintln(s.out, strings.TrimRight(fmt.Sprintf(format, args...), " "))
}

func (s *screen) intro() {
	s.line("%s: one job with %d shards, one for each city, runs every second.", s.paint(bold, "Rota demo"), len(cities))
	s.line("Three replicas share it through etcd. There is no scheduler server.\n")
}

func (s *screen) started(name string, pid int, remark string) {
	s.line("  %-10s pid %-8d %s", name, pid, remark)
}

func (s *screen) console(link string, stays bool) {
	s.line("\nWatch it in the console: %s", link)
	if !stays {
		s.line("To look around for longer, run it with --stay.")
	}
}

const columnWidth = 9

func (s *screen) header() {
	s.line("\nWho runs each shard (a dot is a run that has to wait):\n")
	text := "time      "
	for _, city := range cities {
		text += fmt.Sprintf("%-*s", columnWidth, city)
	}
	s.line("  %s", s.paint(bold, strings.TrimSpace(text)))
}

func (s *screen) row(scheduledAt time.Time, runners []string) {
	cells := make([]string, len(runners))
	for shard, name := range runners {
		cells[shard] = s.paint(faint, ".")
		if name != "" {
			cells[shard] = s.paint(replicaStyles[name], name)
		}
	}
	s.line("  %s  %s", clock(scheduledAt), strings.Join(cells, strings.Repeat(" ", columnWidth-1)))
}

func (s *screen) note(format string, args ...any) {
	s.line("  > %s", fmt.Sprintf(format, args...))
}

func (s *screen) alarm(format string, args ...any) {
	s.note("%s", s.paint(red, fmt.Sprintf(format, args...)))
}

func (s *screen) summary(due expectedRuns, t totals) {
	s.line("\nWhat the handlers saw, against the schedule (%d seconds x %d shards):\n", due.seconds, due.shards)
	verdict := green
	if t.err() != nil {
		verdict = red
	}
	s.line("  %s", s.paint(verdict, fmt.Sprintf("due %d   done %d   lost %d   repeated %d", t.due, t.done, t.lost, t.repeated)))
	if t.err() != nil {
		return
	}
	s.line("\nNothing was lost.")
	if t.repeated > 0 {
		s.line("A run interrupted by a crash starts again, with the same Run.ID and with")
		s.line("Run.Recovered set, so that its handler can tell.")
	}
}

func clock(t time.Time) string { return t.Local().Format(time.TimeOnly) }
