package job_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

func TestValidateNamesTheFieldAndTheReason(t *testing.T) {
	for want, spoil := range map[string]func(*job.Spec){
		"Name: must not be empty":          func(s *job.Spec) { s.Name = "" },
		"Name: is 257 bytes long":          func(s *job.Spec) { s.Name = strings.Repeat("x", 257) },
		"starts or ends with white space":  func(s *job.Spec) { s.Name = "pay " },
		"invisible character U+FEFF":       func(s *job.Spec) { s.Name = "\uFEFFpay" },
		"is not valid UTF-8":               func(s *job.Spec) { s.Name = "pay\xff" },
		`job "pay": Schedule: `:            func(s *job.Spec) { s.Schedule = "" },
		"TimeZone: ":                       func(s *job.Spec) { s.TimeZone = "Mars/Olympus" },
		"Start, End or Exclude: ":          func(s *job.Spec) { s.Exclude = []string{"25/12/2027"} },
		"Shards: -1 is not between":        func(s *job.Spec) { s.Shards = -1 },
		"Shards: 50001 is not between":     func(s *job.Spec) { s.Shards = job.MaxShards + 1 },
		"ShardParams: has a value for":     func(s *job.Spec) { s.Shards, s.ShardParams = 1, []string{"a", "b"} },
		"ShardParams: is not valid UTF-8":  func(s *job.Spec) { s.ShardParams = []string{"\xff"} },
		"Param: is 65537 bytes long":       func(s *job.Spec) { s.Param = strings.Repeat("x", job.MaxParam+1) },
		`CatchUp: "some"`:                  func(s *job.Spec) { s.CatchUp = "some" },
		"Timeout: 30ns is not between 1ms": func(s *job.Spec) { s.Timeout = 30 },
		"Jitter: -1s":                      func(s *job.Spec) { s.Jitter = -time.Second },
		"Retries: -1 is negative":          func(s *job.Spec) { s.Retries = -1 },
		"Retries: an AtMostOnce job":       func(s *job.Spec) { s.Retries, s.AtMostOnce = 1, true },
		"Backoff: Min 2s is more than Max": func(s *job.Spec) { s.Backoff = job.Backoff{Min: 2 * time.Second, Max: time.Second} },
		"Selector: key must not be empty":  func(s *job.Spec) { s.Selector = map[string]string{"": ""} },
	} {
		spec := job.Spec{Name: "pay", Schedule: "@daily"}
		require.NoError(t, spec.Validate())
		spoil(&spec)
		require.ErrorContains(t, spec.Validate(), want)
	}
	for _, name := range []string{"结算", "pay/eu 2", "👨\u200d👩\u200d👧", "می\u200cخواهم", "<b>"} {
		require.NoError(t, job.Spec{Name: name, Schedule: "@daily"}.Validate())
	}
}

func TestQueueDefaultsAndLimits(t *testing.T) {
	spec := job.Queue{Name: "q"}.Spec()
	require.Equal(t, []int{16, 32, 20}, []int{spec.Shards, spec.MaxPerNode, spec.Retries})
	require.Zero(t, job.Queue{Retries: job.NoRetries}.Spec().Retries)
	require.ErrorContains(t, job.Queue{}.Validate(), "queue: Name")
	require.ErrorContains(t, job.Queue{Name: "q", Partitions: 129}.Validate(), "Partitions: 129")
	require.ErrorContains(t, job.Queue{Name: "q", Retries: -2}.Validate(), "Retries: -2")
	require.ErrorContains(t, job.Queue{Name: "q", MaxPerNode: -1}.Validate(), "MaxPerNode: -1")
}

func TestParseShardParams(t *testing.T) {
	for text, want := range map[string][]string{
		"":                           nil,
		"0=A,1=B":                    {"A", "B"},
		"\uFEFF 1 = B ,\r\n0=A,\r\n": {"A", "B"},
		"0=YQ==,2=":                  {"YQ==", "", ""},
		"0=a;b，c":                    {"a;b，c"},
	} {
		got, err := job.ParseShardParams(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"A,B":           "want <shard>=<value>",
		"0＝A":           "ASCII '='",
		"x=A":           `"x" is not a shard number`,
		"-1=A":          `"-1" is not a shard number`,
		"99999999999=A": "from 0 to 49999",
		"0=A,00=B":      "shard 0 is named twice",
		"0=北京，1=上海":     "'，' is not a separator",
		"0=A; 1=B":      "';' is not a separator",
		"0=A\r\n1=B":    `'\n' is not a separator`,
		"0=A\r1=B":      `'\r' is not a separator`,
		"0=A\t1=B":      `'\t' is not a separator`,
	} {
		_, err := job.ParseShardParams(text)
		require.ErrorContains(t, err, want, text)
	}
}

func FuzzParseShardParams(f *testing.F) {
	for _, seed := range []string{"0=A,1=B", " 3 = x=y ,", "0=a，1=b", "\uFEFF0="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		params, err := job.ParseShardParams(text)
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(params), job.MaxShards)
		var printed strings.Builder
		for i, p := range params {
			if p != "" || i == len(params)-1 {
				fmt.Fprintf(&printed, "%d=%s,", i, p)
			}
		}
		again, err := job.ParseShardParams(printed.String())
		require.NoError(t, err)
		require.Equal(t, params, again)
	})
}

func TestBackoffStaysWithinItsBounds(t *testing.T) {
	const seed = 1
	random := rand.New(rand.NewPCG(seed, 0))
	for range 1000 {
		b := job.Backoff{Min: time.Duration(1+random.IntN(1e6)) * time.Millisecond}
		b.Max = b.Min * time.Duration(1+random.IntN(1000))
		full := b.Min
		for failures := 1; failures < 100; failures++ {
			wait := b.Wait(failures, random.Float64())
			require.True(t, wait >= full/2 && wait <= full, "seed %d: %+v waits %v after %d", seed, b, wait, failures)
			full = min(2*full, b.Max)
		}
	}
}

func TestPermanentSurvivesWrapping(t *testing.T) {
	cause := errors.New("no such order")
	err := fmt.Errorf("settle: %w", job.Permanent(cause))
	require.True(t, job.IsPermanent(err))
	require.ErrorIs(t, err, cause)
	require.False(t, job.IsPermanent(cause))
	require.NoError(t, job.Permanent(nil))
}

func TestACheckpointOutsideARunIsAnError(t *testing.T) {
	require.ErrorContains(t, job.SaveCheckpoint(t.Context(), "x"), "context that was given to the handler")
	require.Nil(t, job.Yielding(t.Context()))
}
