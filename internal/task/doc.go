// Package task is the stored state of one delayed or recurring task, and its transitions: submit,
// claim, end, cancel, move and retry. It does no I/O and reads no clock.
//
// The caller stores each result by compare-and-swap. The policy for retries and crashes is
// failover.Attempts, as it is for a job's runs.
package task
