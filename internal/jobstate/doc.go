// Package jobstate is the stored state of a job or a queue: its spec, operators' overrides,
// pauses, earlier schedules and resizes. It does no I/O.
//
// The one stored value has three forms, and no other package decodes it:
//
//   - [Record], from [DecodeRecord], is for changing it. It keeps fields that this build does not know.
//   - [Job], from [Decode], is for reading it.
//   - [Parsed], from [Parse], is a Job with its schedule parsed, for working out runs.
package jobstate
