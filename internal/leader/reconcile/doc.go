// Package reconcile makes the leader's decisions. It does no I/O and reads no clock:
// [Reconcile] compares a [Snapshot] with what should be stored, and returns the edits
// that close the difference. Equal snapshots give equal edits, in the same order.
//
// A caller repeats these steps:
//
//  1. Bring the snapshot up to date from the watches, with [DecodeJob] and the methods
//     of [Members]. It may be stale, but jobs and nodes must be from one revision.
//  2. For each job that is being resized or deleted, call [Snapshot.Inspect], and make
//     the [Inspection.Reads] in order, each after the one before has been answered.
//  3. Set Snapshot.Now and Snapshot.Inspections, and call Reconcile.
//  4. Apply each [Edit] by itself, under the condition that its type states, and only
//     while this node is still the leader. Drop an edit that is refused: the change that
//     caused the refusal arrives by watch, and leads to the next call.
//
// [CleanRequests] is called on its own, because nothing waits for its edits.
// Package flow makes the decisions about follow-ups.
package reconcile
