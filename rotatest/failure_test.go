package rotatest_test

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

// failingTest records the output of a test that is meant to fail.
type failingTest struct {
	testing.TB
	output   strings.Builder
	cleanups []func()
}

func (d *failingTest) Cleanup(f func()) { d.cleanups = append(d.cleanups, f) }
func (d *failingTest) Failed() bool     { return d.output.Len() > 0 }
func (d *failingTest) Log(args ...any)  { fmt.Fprintln(&d.output, args...) }

func (d *failingTest) Errorf(format string, args ...any) { d.Log(fmt.Sprintf(format, args...)) }

func (d *failingTest) Fatalf(format string, args ...any) {
	d.Errorf(format, args...)
	runtime.Goexit()
}

// failure returns what a test prints.
func failure(t *testing.T, test func(testing.TB)) string {
	d := &failingTest{TB: t}
	var wg sync.WaitGroup
	wg.Go(func() { test(d) })
	wg.Wait()
	for _, cleanup := range slices.Backward(d.cleanups) {
		cleanup()
	}
	return d.output.String()
}

func TestAFailedWaitSaysWhatDidHappen(t *testing.T) {
	t.Parallel()
	output := failure(t, func(t testing.TB) {
		c := rotatest.Options{Time: noon, Patience: 5 * time.Second}.Start(t, 1, with(nightly(1), succeed))
		c.AdvanceToFire("settle")
		c.WaitEnded(1)
		c.WaitEnded(2)
	})
	for _, want := range []string{
		"waiting until 2 such runs have ended: gave up after 5s: 1 have",
		"node-1: 1 shards, 0 running; leader",
		`shard 0 of "settle": idle on node-1, next 2030-01-03T02:00:00.000Z`,
		"node-1 ends default/settle/0/2030-01-02T02:00:00.000Z (attempt 1): ok",
	} {
		require.Equal(t, 1, strings.Count(output, want), "%s in:\n%s", want, output)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	queue := func(partitions int) rotatest.Setup {
		return func(n *rota.Node) error {
			return n.RegisterQueue(job.Queue{Name: "q", Partitions: partitions}, succeed)
		}
	}
	for want, test := range map[string]func(testing.TB){
		"nodes, -1, is negative":      func(t testing.TB) { rotatest.Start(t, -1, nil) },
		"Time: the year 3000":         func(t testing.TB) { rotatest.Options{Time: noon.AddDate(970, 0, 0)}.Start(t, 0, nil) },
		"set up node-1: no ledger":    func(t testing.TB) { rotatest.Start(t, 1, func(*rota.Node) error { return errors.New("no ledger") }) },
		"Run of node-2 returned":      func(t testing.TB) { rotatest.Start(t, 1, queue(1)).AddWith(queue(2), nil) },
		"only moves forward":          func(t testing.TB) { atNoon.Start(t, 0, nil).AdvanceTo(noon.Add(-time.Second)) },
		"has no scheduled time after": func(t testing.TB) { rotatest.Start(t, 1, queue(1)).AdvanceToFire("q") },
		"set Options.Namespace": func(t testing.TB) {
			rotatest.Start(t, 0, nil).AddWith(nil, func(config *rota.Config) { config.Namespace = "other" })
		},
		"node-1 crashes": func(t testing.TB) {
			rotatest.Start(t, 1, nil).Nodes()[0].Crash()
			t.Errorf("a failure of the test's own also prints the report")
		},
	} {
		require.Contains(t, failure(t, test), want)
	}
}

func TestItLinksNoAssertionLibrary(t *testing.T) {
	t.Parallel()
	deps, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(deps), "go.etcd.io/etcd/server")
	require.NotContains(t, string(deps), "testify")
}
