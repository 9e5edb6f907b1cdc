// Package window keeps account of the windows that runs cover. It does no I/O.
//
// A window is open from the time its run fails, is lost or is given up, until a run
// that covers all of it succeeds or an operator dismisses it. [Windows] is the stored
// record of the open windows of one shard or recurring task. It holds them as [Ranges]
// of consecutive windows, so a week of failures takes no more room than one.
//
// # Limits
//
// A record holds MaxRanges ranges. Past that, neighbouring ranges are joined, and the
// windows between them are open again although they had succeeded. No window is dropped.
//
// # Run IDs
//
// A run's ID names the end of its window, and must stand for the same window every time.
// Where the window that an ID first had is no longer known, or is not the one wanted,
// the run is "qualified": its ID names the start of the window too.
package window
