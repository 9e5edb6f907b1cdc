package agent

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestOutputDoesNotDependOnHowItIsSplit(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var whole, want, got strings.Builder
		for range random.IntN(30) {
			line := strings.Repeat("a北", random.IntN(100)) + "z\n"
			whole.WriteString(line)
			want.WriteString("> " + line)
		}
		whole.WriteString("the end")
		end, log := tail{}, lines{out: &got, prefix: "> "}
		for rest := []byte(whole.String()); len(rest) > 0; {
			n := min(len(rest), random.IntN(3000))
			_, _ = end.Write(rest[:n])
			_, _ = log.Write(rest[:n])
			rest = rest[n:]
		}
		log.flush()
		require.Equal(t, want.String()+"> the end\n", withoutTimes(t, got.String()), "seed %d", seed)

		text := end.explain(errors.New("failed")).Error()
		kept := strings.TrimPrefix(strings.TrimPrefix(text, "failed: "), "...")
		require.True(t, utf8.ValidString(text) && strings.HasSuffix(whole.String(), kept), "seed %d", seed)
		require.LessOrEqual(t, len(text), maxFailure, "seed %d", seed)
		require.GreaterOrEqual(t, len(kept), min(whole.Len(), maxFailure-20), "seed %d", seed)
	}
}

// withoutTimes checks that each line starts with a time, and removes it.
func withoutTimes(t *testing.T, output string) string {
	var rest strings.Builder
	for line := range strings.Lines(output) {
		stamp, text, _ := strings.Cut(line, " ")
		_, err := time.Parse(time.RFC3339, stamp)
		require.NoError(t, err)
		rest.WriteString(text)
	}
	return rest.String()
}

func TestLongLinesAreSplitBetweenCharacters(t *testing.T) {
	for _, size := range []int{4093, 32 << 10, 1 << 20} {
		for shift := range utf8.UTFMax {
			whole := strings.Repeat("a", shift) + strings.Repeat("😀", maxLine/2+1)
			var got strings.Builder
			log := lines{out: &got}
			for part := range slices.Chunk([]byte(whole+"\n"), size) {
				_, _ = log.Write(part)
			}
			parts := strings.Fields(withoutTimes(t, got.String()))
			require.True(t, strings.Join(parts, "") == whole)
			for _, part := range parts {
				require.True(t, utf8.ValidString(part) && len(part) <= maxLine, "writes of %d, shift %d", size, shift)
			}
		}
	}
}

func TestLinesAtTheLimitAndBinaryOutput(t *testing.T) {
	full := strings.Repeat("\x80", maxLine)
	var got strings.Builder
	log := lines{out: &got}
	for _, text := range []string{full, "\n", "\n", full + "\x80"} {
		_, _ = log.Write([]byte(text))
	}
	log.flush()
	require.True(t, withoutTimes(t, got.String()) == full+"\n\n"+full+"\n\x80\n")
}

func TestTheTailStartsAtACharacter(t *testing.T) {
	var end tail
	_, _ = end.Write([]byte("北" + strings.Repeat("\r", maxFailure-2)))
	require.EqualError(t, end.explain(errors.New("failed")), "failed: 北")
}
