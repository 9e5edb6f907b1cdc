package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/bench/internal/replica"
)

func TestMain(m *testing.M) {
	// A fleet starts this executable again for each replica.
	if len(os.Args) == 2 && os.Args[1] == replica.Verb {
		main()
		return
	}
	os.Exit(m.Run())
}

func bench(t *testing.T, args string) (string, error) {
	var out strings.Builder
	root := rootCommand()
	root.SetOut(&out)
	root.SetArgs(strings.Fields(args))
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

// These check that the program works, at sizes too small to measure anything.
func TestTinyRuns(t *testing.T) {
	for args, row := range map[string]string{
		"jobs --loads 2x3 --window 2s --systems rota":                 "| 2x3 | rota | 100% | 0 |",
		"jobs --loads 2x3 --window 2s --systems cron":                 "| 2x3 | cron | 100% | 0 |",
		"failover --load 2x3 --ttl 3s --trials 1 --scenarios kill":    "| 1 | 2 |",
		"scale --scenarios fleet --nodes 4 --shards 40 --trials 1":    "| 4 nodes, 10 jobs x 4: a join settles in |",
		"calls --jobs 3 --trials 1 --faces library":                   "| Why |",
		"idle --nodes 2 --window 1s":                                  "| 2 | yes |",
		"tasks --systems rota --scenarios burst --burst 50 --lead 2s": "| 100% | 0 | 0 |",
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			out, err := bench(t, args)
			require.NoError(t, err)
			require.Contains(t, out, row)
		})
	}
}

func TestAMissingServerIsNamed(t *testing.T) {
	t.Setenv("PATH", "")
	out, err := bench(t, "tasks --systems asynq --scenarios burst")
	require.NoError(t, err)
	require.Contains(t, out, "asynq is left out: the Redis server is not installed")
}

func TestBadFlagsAreRefused(t *testing.T) {
	for args, reason := range map[string]string{
		"jobs --loads 100":      "not <jobs>x<shards>",
		"jobs --window 1500ms":  "not whole seconds",
		"jobs --systems river":  "not among rota,cron,raw",
		"failover --work 1s":    "--work",
		"tasks --rate 0":        "--rate",
		"tasks --scenarios all": "not among",
	} {
		_, err := bench(t, args)
		require.ErrorContains(t, err, reason, args)
	}
}
