package measure

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// None fills a cell that does not apply.
const None = "-"

// Table prints Markdown a row at a time, so that a long run shows its progress.
type Table struct {
	out     io.Writer
	columns int
}

// NewTable prints a heading, a paragraph on the method, and the table's head.
func NewTable(out io.Writer, title, method string, columns ...any) Table {
	_, _ = fmt.Fprintf(out, "\n## %s\n\n%s\n\n", title, method)
	t := Table{out, len(columns)}
	t.Row(columns...)
	_, _ = fmt.Fprintln(out, strings.Repeat("|---", t.columns)+"|")
	return t
}

// Row prints one row. Missing cells stay empty, and integers get separators.
func (t Table) Row(cells ...any) {
	texts := make([]string, t.columns)
	for i, cell := range cells {
		if n, ok := cell.(int); ok {
			cell = Count(n)
		}
		texts[i] = fmt.Sprint(cell)
	}
	_, _ = fmt.Fprintf(t.out, "| %s |\n", strings.Join(texts, " | "))
}

// Count formats n with separators.
func Count(n int) string { return humanize.Comma(int64(n)) }

// Rate is n a second, over took.
func Rate(n int, took time.Duration) int { return int(float64(n) / took.Seconds()) }

// Share rounds down, so that "100%" means all.
func Share(part, whole int) string {
	return fmt.Sprintf("%g%%", float64(part*10_000/whole)/100)
}

// Per formats a cost for each of n things.
func Per(total float64, n int) string {
	if n == 0 {
		return None
	}
	return fmt.Sprintf("%.2f", total/float64(n))
}

// Millis formats d as a bare number of milliseconds.
func Millis(d time.Duration) string {
	ms := d.Seconds() * 1000
	if math.Abs(ms) < 10 {
		return fmt.Sprintf("%.2f", ms)
	}
	return Count(int(math.Round(ms)))
}

// Seconds formats d with its unit.
func Seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

// MiB formats a size with its unit.
func MiB(bytes uint64) string { return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20)) }

// Cores formats CPU time as a percentage of one core over span.
func Cores(cpu, span time.Duration) string {
	return fmt.Sprintf("%.1f%%", 100*cpu.Seconds()/span.Seconds())
}
