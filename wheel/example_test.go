package wheel_test

import (
	"fmt"
	"time"

	"github.com/rota/rota/wheel"
)

func Example() {
	w := wheel.New()
	defer w.Close()

	done := make(chan struct{})
	w.AfterFunc(5*time.Millisecond, func() {
		fmt.Println("fired")
		close(done)
	})
	<-done
	// Output: fired
}

func ExampleWheel_AtFunc() {
	w := wheel.New()
	defer w.Close()

	deadline := time.Now().Add(5 * time.Millisecond)
	firedAt := make(chan time.Time)
	w.AtFunc(deadline, func() { firedAt <- time.Now() })
	fmt.Println("early:", (<-firedAt).Before(deadline))
	// Output: early: false
}

func ExampleWheel_Close() {
	w := wheel.New(wheel.WithTick(10 * time.Millisecond))
	w.AfterFunc(time.Hour, func() {})
	w.AfterFunc(time.Hour, func() {}).Stop()

	fmt.Println("pending:", w.Len())
	fmt.Println("never fired:", w.Close())
	// Output:
	// pending: 1
	// never fired: 1
}

func ExampleTimer_Reset() {
	w := wheel.New()
	defer w.Close()

	expired := make(chan string)
	idle := w.AfterFunc(time.Hour, func() { expired <- "expired" })

	fmt.Println("was pending:", idle.Reset(time.Millisecond))
	fmt.Println(<-expired)
	fmt.Println("was pending:", idle.Reset(time.Hour))
	fmt.Println("stopped:", idle.Stop())
	// Output:
	// was pending: true
	// expired
	// was pending: false
	// stopped: true
}

func ExampleWithPanicHandler() {
	panics := make(chan wheel.Panic)
	w := wheel.New(wheel.WithPanicHandler(func(p wheel.Panic) { panics <- p }))
	defer w.Close()

	w.AfterFunc(0, func() { panic("out of range") })
	fmt.Println("recovered:", (<-panics).Value)
	// Output: recovered: out of range
}
