//go:build !linux

package wheel

import "time"

// A wakeTimer does nothing here: the runtime's timers set the precision.
type wakeTimer struct{}

func newWakeTimer() wakeTimer       { return wakeTimer{} }
func (wakeTimer) arm(time.Duration) {}
func (wakeTimer) close()            {}
