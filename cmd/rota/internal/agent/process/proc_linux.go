package process

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// proc is a process as /proc shows it. That may belong to an outer PID namespace, so
// these numbers are not always the ones to signal.
type proc struct {
	pid, parent, session int
	// startTicks is when it started, in clock ticks since boot.
	startTicks uint64
	// ignored has a bit for each signal that it ignores, from signal 1 up.
	ignored uint64
}

// readProc takes a PID or "self". It fails if the process has gone.
func readProc(name string) (p proc, ok bool) {
	stat, err := os.ReadFile("/proc/" + name + "/stat")
	if err != nil {
		return p, false
	}
	// The second field is the program's name in brackets, and may hold anything.
	pid, _, _ := bytes.Cut(stat, []byte(" "))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 31 {
		return p, false
	}
	p.pid, _ = strconv.Atoi(string(pid))
	p.parent, _ = strconv.Atoi(fields[1])
	p.session, _ = strconv.Atoi(fields[3])
	p.startTicks, _ = strconv.ParseUint(fields[19], 10, 64)
	p.ignored, _ = strconv.ParseUint(fields[30], 10, 64)
	return p, true
}

func isAny(proc) bool { return true }

// descendants returns the children of this process that are chosen, and their descendants. It asks
// about each child as soon as it finds it, from the highest PID down, so the newest first.
func descendants(chosen func(proc) bool) (found []proc) {
	me, ok := readProc("self")
	if !ok {
		return nil
	}
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(0)
	children := map[int][]proc{}
	for _, name := range slices.Backward(names) {
		if name[0] < '1' || name[0] > '9' {
			continue
		}
		switch p, ok := readProc(name); {
		case !ok || p.pid == me.pid:
		case p.parent != me.pid:
			children[p.parent] = append(children[p.parent], p)
		case chosen(p):
			found = append(found, p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found
}

// killDescendants kills what descendants returns. It does not wait for the end of the search to
// kill a child, which by then may have forked and exited.
func killDescendants(chosen func(proc) bool) []proc {
	found := descendants(func(child proc) bool {
		if !chosen(child) {
			return false
		}
		signalAll([]proc{child}, syscall.SIGKILL)
		return true
	})
	signalAll(found, syscall.SIGKILL)
	return found
}

// namespaced returns a process's PID in each namespace, from that of /proc inwards.
func namespaced(name string) []string {
	status, _ := os.ReadFile("/proc/" + name + "/status")
	_, line, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ = strings.Cut(line, "\n")
	return strings.Fields(line)
}

// localPIDs returns the PIDs, in this process's namespace, of those that still exist.
func localPIDs(procs []proc) (pids []int) {
	depth := len(namespaced("self")) - 1
	for _, p := range procs {
		if depth <= 0 {
			pids = append(pids, p.pid)
		} else if all := namespaced(strconv.Itoa(p.pid)); depth < len(all) {
			pid, _ := strconv.Atoi(all[depth])
			pids = append(pids, pid)
		}
	}
	return pids
}

// signalAll signals the processes through their groups, so that a process cannot escape by forking.
// No group holds processes of two runs, since a group lies within one session.
func signalAll(procs []proc, signals ...syscall.Signal) {
	targets := map[int]bool{}
	for _, pid := range localPIDs(procs) {
		switch group, err := syscall.Getpgid(pid); {
		case err != nil:
		case group <= 1 || group == syscall.Getpgrp():
			targets[pid] = true
		default:
			targets[-group] = true
		}
	}
	for target := range targets {
		for _, signal := range signals {
			_ = syscall.Kill(target, signal)
		}
	}
}

// ignores reports whether a child of this process exists and ignores the signal.
func ignores(child int, signal syscall.Signal) bool {
	found := descendants(func(p proc) bool { return slices.Contains(localPIDs([]proc{p}), child) })
	return len(found) > 0 && found[0].ignored&(1<<(signal-1)) != 0
}
