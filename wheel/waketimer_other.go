//go:build !linux

package wheel

import "time"

// A nudger does nothing here: the runtime's timers set the precision.
type nudger struct{}

func newNudger() nudger          { return nudger{} }
func (nudger) arm(time.Duration) {}
func (nudger) close()            {}
