// Package flow decides, without any I/O, when a follow-up runs and which results it reads.
//
// Each run of an upstream job leaves a receipt. [Receipts] holds one job's, grouped into a
// [Fire] for each scheduled time. A [Window] is a span of time that every upstream shard has
// covered. It is usually one scheduled time, and several if a shard caught up on them in one run.
//
// When all of a window's runs have succeeded, the leader releases it: one transaction stores
// the request for the follow-up's run and the follow-up's new [State]. So each window is
// released once. [State.Step] makes all of these decisions.
//
// No window is forgotten. One that waits too long is reported as a [BlockedWindow]. One that can
// never be released becomes a [GivenUpWindow], and then an open window of the follow-up.
package flow
