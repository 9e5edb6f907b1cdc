package measure

import (
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what processes have used since they started, by Linux's account.
type Usage struct {
	// CPU is their sum, user and system.
	CPU time.Duration
	// PeakRSS is that of the largest, in bytes.
	PeakRSS uint64
}

// UsageOf reads the usage of live processes.
func UsageOf(pids ...int) (Usage, error) {
	var usage Usage
	for _, pid := range pids {
		proc, err := procfs.NewProc(pid)
		if err != nil {
			return Usage{}, err
		}
		stat, err := proc.Stat()
		if err != nil {
			return Usage{}, err
		}
		status, err := proc.NewStatus()
		if err != nil {
			return Usage{}, err
		}
		usage.CPU += time.Duration(stat.CPUTime() * float64(time.Second))
		usage.PeakRSS = max(usage.PeakRSS, status.VmHWM)
	}
	return usage, nil
}
