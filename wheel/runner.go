package wheel

import (
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// A runner runs callbacks with the isolation of a goroutine each, but starts
// only as many goroutines as can make progress.
type runner struct {
	onPanic func(Panic)
	idle    sync.Pool // of *batch
}

// A batch is a list of due callbacks that workers claim one at a time.
//
// While any is unclaimed there is a spare: a worker that is runnable but has
// not begun. If callbacks are quick it finds nothing left and exits. If one
// blocks or ends its goroutine, the spare gets the processor and takes over.
type batch struct {
	runner    *runner
	callbacks []func()     // filled by the driver; then each belongs to the worker that claims it
	claimed   atomic.Int32 // may overshoot len(callbacks)
	workers   atomic.Int32 // the last one to leave recycles the batch
	workFunc  func()       // b.work, bound once so that a go statement allocates nothing
}

func (r *runner) newBatch() *batch {
	b, ok := r.idle.Get().(*batch)
	if !ok {
		b = &batch{runner: r}
		b.workFunc = b.work
	}
	return b
}

func (r *runner) call(f func()) {
	defer func() {
		if v := recover(); v != nil {
			r.onPanic(Panic{Value: v, Stack: debug.Stack()})
		}
	}()
	f()
}

func (b *batch) addWorker() {
	b.workers.Add(1)
	go b.workFunc()
}

func (b *batch) work() {
	defer b.leave()
	i := b.claim()
	if i+1 < len(b.callbacks) {
		b.addWorker() // this worker was the spare
	}
	for ; i < len(b.callbacks); i = b.claim() {
		f := b.callbacks[i]
		b.callbacks[i] = nil // a blocked callback in the same batch must not keep f's captures alive
		b.runner.call(f)
	}
}

func (b *batch) claim() int {
	return int(b.claimed.Add(1)) - 1
}

func (b *batch) leave() {
	if b.workers.Add(-1) == 0 {
		b.callbacks = b.callbacks[:0]
		b.claimed.Store(0)
		b.runner.idle.Put(b)
	}
}
