package replica

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// StartProfile begins a CPU profile in the named file.
func (s *Service) StartProfile(path string, _ *Nothing) (err error) {
	if s.profile, err = os.Create(path); err != nil {
		return err
	}
	return pprof.StartCPUProfile(s.profile)
}

// StopProfile ends the CPU profile, and writes a heap profile to the named file.
func (s *Service) StopProfile(path string, _ *Nothing) error {
	pprof.StopCPUProfile()
	if err := s.profile.Close(); err != nil {
		return err
	}
	heap, err := os.Create(path)
	if err != nil {
		return err
	}
	runtime.GC()
	return errors.Join(pprof.WriteHeapProfile(heap), heap.Close())
}

// Heap returns the bytes that are live.
func (s *Service) Heap(_ Nothing, bytes *int) error {
	// Pools give up their buffers only at the second collection.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	*bytes = int(stats.HeapAlloc)
	return nil
}
