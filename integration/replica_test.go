//go:build unix

package integration

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
)

// replica is a process as the test sees it. One goroutine at a time may use it.
// Its methods fail the test without ending it, so that goroutine may be any.
type replica struct {
	name  string
	fleet *fleet
	links links
	cmd   *exec.Cmd
	in    *json.Encoder
	out   *json.Decoder
	// exited is closed once the process has ended.
	exited chan struct{}
}

// launch returns once the process would act on a signal.
func (r *replica) launch(s settings) error {
	encoded, err := json.Marshal(s)
	if err != nil {
		return err
	}
	log, err := os.Create(r.logPath())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	r.cmd = exec.Command(cmp.Or(s.program, self))
	// A race must end the process at once, or a kill would hide it.
	r.cmd.Env = append(os.Environ(), replicaVariable+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	r.cmd.Stderr = log
	etcdtest.DieWithParent(r.cmd)
	in, inErr := r.cmd.StdinPipe()
	out, outErr := r.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, r.cmd.Start()); err != nil {
		return err
	}
	r.in, r.out, r.exited = json.NewEncoder(in), json.NewDecoder(out), make(chan struct{})
	go func() {
		defer close(r.exited)
		if err := r.cmd.Wait(); err != nil && r.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
			log, _ := os.ReadFile(r.logPath())
			r.fleet.Errorf("%s: %v\n%s", r.name, err, log[max(0, len(log)-6000):])
		}
	}()
	r.ask(request{})
	return nil
}

func (r *replica) logPath() string { return filepath.Join(r.fleet.dir, r.name+".log") }

func (r *replica) alive() bool {
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// ask returns the zero status if the process has gone, which is reported elsewhere.
func (r *replica) ask(req request) (s status) {
	if r.in.Encode(req) == nil {
		_ = r.out.Decode(&s)
	}
	return s
}

func (r *replica) signal(sig syscall.Signal) {
	assert.NoError(r.fleet.T, r.cmd.Process.Signal(sig), r.name)
}

func (r *replica) kill() {
	defer r.fleet.begin(ledger.Kill, r.name)()
	r.signal(syscall.SIGKILL)
	<-r.exited
}

func (r *replica) stop() {
	defer r.fleet.begin(ledger.Stop, r.name)()
	r.signal(syscall.SIGTERM)
	select {
	case <-r.exited:
	case <-time.After(clustertest.WaitLimit):
		r.fleet.Errorf("%s did not stop", r.name)
		r.signal(syscall.SIGQUIT) // For its stacks.
		<-r.exited
	}
}

func (r *replica) freeze() (unfreeze func()) {
	r.signal(syscall.SIGSTOP)
	end := r.fleet.begin(ledger.Freeze, r.name)
	return func() {
		end()
		r.signal(syscall.SIGCONT)
	}
}
