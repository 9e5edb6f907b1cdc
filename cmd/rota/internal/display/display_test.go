package display

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/mattn/go-shellwords"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/cmdline"
	"github.com/rota/rota/internal/names"
)

func TestTableAlignsByWidthAndDropsEmptyColumns(t *testing.T) {
	table := NewTable("JOB", "UNUSED", "NOTE")
	table.Add("日终结算", "", "a\tb")
	table.Add("cafe\u0301", "", "")
	var out strings.Builder
	p := New(&out)
	p.Table(table)
	require.NoError(t, p.Flush())
	require.Equal(t, "JOB       NOTE\n日终结算  a\\tb\ncafe\u0301      -\n", out.String())
}

func TestWords(t *testing.T) {
	for d, text := range map[time.Duration]string{
		0: "<1ms", 1234567 * time.Microsecond: "1.235s", 90400 * time.Millisecond: "1m30s", 25 * time.Hour: "25h0m", 50 * time.Hour: "2d2h",
	} {
		require.Equal(t, text, Duration(d))
	}
	require.Equal(t, "shards 0-3,7,9-10", names.Shards([]int{0, 1, 2, 3, 7, 9, 10}))
	require.Equal(t, "a\n\tb\\r\\x1b\\u202e\\xff", SafeLines("a\n\tb\r\x1b\u202e\xff"))
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"", "结算", "\x1b]0;title\a", "a\u009b2J\x7f", "\u202eevil\u2028", "\xff\xc2", "it's $HOME; `a`", "\ufffd\ufeff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out strings.Builder
		p := New(&out)
		require.NoError(t, p.JSON(text))
		p.Linef("%s %s", text, Brief(text))
		require.NoError(t, p.Flush())
		require.True(t, utf8.ValidString(out.String()))
		require.Regexp(t, `^([^\p{Cc}\x{2028}-\x{202e}\x{2066}-\x{2069}]*\n){2}$`, out.String())

		var back string
		require.NoError(t, json.NewDecoder(strings.NewReader(out.String())).Decode(&back))
		require.Equal(t, string([]rune(text)), back)
		if text != "" && Safe(text) == text {
			words, err := shellwords.Parse(cmdline.Quote(text))
			require.NoError(t, err)
			require.Equal(t, []string{text}, words)
		}
	})
}
