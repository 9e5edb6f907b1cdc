// Command matrix runs the tests against several versions and set-ups of etcd.
//
//	go run ./internal/etcdtest/matrix [-short] [-rows 3.4,3.7] [-- arguments of go test]
//
// Run it in the repository's root. It builds or fetches each server once, into rota-etcd
// in the user's cache folder.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/etcdtest"
)

// row is one server in one set-up.
type row struct {
	// name is also the start of the server's version.
	name   string
	server func() (path string, _ error)
	// utility, if set, returns the etcdutl with which tests restore snapshots.
	utility func() (path string, _ error)
	setup   etcdtest.Setup
	// client, if set, is a version of the etcd client that the library must compile with.
	client string
	// short rows make the short form. They need one server besides the one in go.mod.
	short bool
}

// ownVersion is the row of the server in go.mod.
const ownVersion = "3.7"

var rows = []row{
	{name: "3.4", server: fromDebian},
	// The last release that can leave progress requests unanswered.
	{name: "3.5.12", server: etcd.fromModule("v3.5.12"), client: "v3.5.12", short: true},
	{name: "3.5.36", server: etcd.fromModule("v3.5.36"), setup: etcdtest.Setup{etcdtest.Proxy}},
	// One of the releases that tell their status to root only.
	{
		name: "3.6.8", server: etcd.fromModule("v3.6.8"), setup: etcdtest.Setup{etcdtest.PrefixUser, etcdtest.TLS},
		utility: etcdutl.fromModule("v3.6.8"), client: "v3.6.8",
	},
	{name: ownVersion, server: etcdtest.Binary, setup: etcdtest.Setup{etcdtest.Password, etcdtest.TLS, etcdtest.Learner}, short: true},
}

var packages = []string{"./registry", "./internal/store", "./integration/cluster", "./integration"}

// The short form's tests cover joining, failover and an etcd restart. Those of the second list
// bring their own set-ups, and plain "go test" has run them on the version in go.mod.
var (
	shortTests = []string{
		"TestJoinAndLeaveRepeatNothing",
		"TestANodeCutOffMidRunIsCancelledFirstAndRejoins",
		"TestALapseWithTheLeaseIntactRepeatsNothingThatFinished",
		"TestLeaderKilledInMidRun",
		"TestACacheListsAgainAfterSilenceAndSeesDeletes",
	}
	setupTests = []string{
		"TestAQuietWatchIsKeptAndASilentOneIsNot",
		"TestNodesJoinAndStayOnEachSetup",
		"TestACallWhoseTokenHasEndedGetsPastALearner",
	}
)

func main() {
	short := flag.Bool("short", false, "run a few tests, on the rows that need the least building unless -rows is set")
	names := flag.String("rows", "", "the rows to run, with commas between them (default all)")
	list := flag.Bool("list", false, "list the rows, and run nothing")
	flag.Parse()
	chosen, err := choose(*names, *short)
	if err == nil && *list {
		for _, r := range chosen {
			fmt.Println(r)
		}
	} else if err == nil {
		err = run(chosen, *short, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "matrix:", err)
		os.Exit(1)
	}
}

func (r row) String() string {
	return fmt.Sprintf("%s (%s)", r.name, cmp.Or(r.setup.String(), "plain"))
}

func choose(names string, short bool) (chosen []row, _ error) {
	if names == "" {
		return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return short && !r.short }), nil
	}
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(rows, func(r row) bool { return r.name == strings.TrimSpace(name) })
		if i < 0 {
			return nil, fmt.Errorf("there is no row %q; the rows are %v", name, rows)
		}
		chosen = append(chosen, rows[i])
	}
	return chosen, nil
}

// testArguments adds the default packages, unless the user has named some.
func (r row) testArguments(short bool, user []string) []string {
	args := []string{"test", "-count=1"}
	if short {
		tests := shortTests
		if r.name != ownVersion {
			tests = slices.Concat(tests, setupTests)
		}
		args = append(args, "-run=^("+strings.Join(tests, "|")+")$")
	}
	if !slices.ContainsFunc(user, func(arg string) bool { return arg == "." || strings.HasPrefix(arg, "./") }) {
		args = append(args, packages...)
	}
	return append(args, user...)
}

// run goes on after a row has failed, and sums up at the end.
func run(chosen []row, short bool, args []string) (failure error) {
	var summary []string
	for _, r := range chosen {
		began, result := time.Now(), "ok"
		if err := r.test(r.testArguments(short, args)); err != nil {
			result, failure = "FAIL: "+err.Error(), errors.New("not all rows passed")
		}
		summary = append(summary, fmt.Sprintf("%-32s %6v  %s", r, time.Since(began).Round(time.Second), result))
	}
	fmt.Printf("\n%s\n", strings.Join(summary, "\n"))
	return failure
}

func (r row) test(args []string) error {
	server, err := r.server()
	if err != nil {
		return err
	}
	version, err := etcdtest.Version(server)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(version+".", r.name+".") {
		return fmt.Errorf("%s is etcd %s, not %s", server, version, r.name)
	}
	var utility string
	if r.utility != nil {
		if utility, err = r.utility(); err != nil {
			return err
		}
	}
	fmt.Printf("=== %s on etcd %s\n", r, version)
	cmd := command(".", "go", args...)
	cmd.Env = append(os.Environ(), etcdtest.BinaryVariable+"="+server, etcdtest.SetupVariable+"="+r.setup.String(), etcdtest.UtilityVariable+"="+utility)
	err = cmd.Run()
	if r.client != "" {
		err = errors.Join(err, compileWithClient(r.client))
	}
	return err
}

func command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	return cmd
}
