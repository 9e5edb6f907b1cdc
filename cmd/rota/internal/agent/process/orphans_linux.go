package process

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// adopter handles the orphans that this process inherits. There is only one, because the kernel's
// setting is for the whole process.
var adopter = orphanAdopter{guards: map[int]bool{}}

type orphanAdopter struct {
	// mu is held while a guard starts, so that none is taken for an orphan.
	mu     sync.Mutex
	active bool
	guards map[int]bool
}

// AdoptOrphans makes this process inherit, and kill, what a killed guard leaves behind. It
// also reaps every child that ends, as PID 1 must, so nothing else in the program may wait
// for one. It lasts until the process exits.
func AdoptOrphans() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot adopt orphans: %w", err)
	}
	adopter.mu.Lock()
	defer adopter.mu.Unlock()
	adopter.active = true
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for ; ; <-exits {
			reap(func(int, syscall.WaitStatus) {})
		}
	}()
	return nil
}

// startGuard returns a time, in the ticks of proc.startTicks, that is not after the guard's start.
func (a *orphanAdopter) startGuard(guard *exec.Cmd) (uint64, error) {
	// USER_HZ is 100 on every architecture that Go supports.
	const tick = 10 * time.Millisecond
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		return 0, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := guard.Start(); err != nil {
		return 0, err
	}
	a.guards[guard.Process.Pid] = true
	return uint64(time.Duration(now.Nano()) / tick), nil
}

func (a *orphanAdopter) forgetGuard(guard *exec.Cmd) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.guards, guard.Process.Pid)
}

// killOrphans does the work of a guard that was killed. Its processes are among those children of
// ours that are not guards, started after it, and are in another session.
func (a *orphanAdopter) killOrphans(since uint64) {
	for round := 0; a.killOnce(since); round++ {
		time.Sleep(killInterval(round))
	}
}

// killOnce reports whether it found any.
func (a *orphanAdopter) killOnce(since uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.active {
		return false
	}
	me, _ := readProc("self")
	orphans := killDescendants(func(p proc) bool {
		pids := localPIDs([]proc{p})
		return p.startTicks >= since && p.session != me.session && len(pids) == 1 && !a.guards[pids[0]]
	})
	return len(orphans) > 0
}
