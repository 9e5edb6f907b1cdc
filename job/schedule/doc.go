// Package schedule turns text into scheduled times. A schedule "fires" at each of them.
//
// [Parse] reads Quartz, Spring and Unix cron, and four schedules of its own:
//
//	0 0 9 ? * MON-FRI         cron, with five, six or seven fields
//	quartz:0 0 9 ? * 2-6      a prefix (quartz:, spring:, unix:) declares the dialect
//	CRON_TZ=Asia/Tokyo @daily a time zone prefix, and shorthands such as @daily
//	@every 5s                 a fixed rate, aligned to the Unix epoch
//	@delay 5s                 a pause after the previous run
//	@at 2027-12-24T18:00:00Z  once
//	@manual                   only when triggered
//
// # Contract
//
// A [Schedule] is immutable and never reads the clock, so replicas with the
// same text and zone rules agree on every fire time. With no prefix, five
// fields are Unix, seven are Quartz and six are Quartz or Spring; an expression
// that those engines or robfig/cron would read in different ways is refused,
// and the error says what each would do. A schedule that has ended is valid; one that names no date
// in the calendar is not.
//
// Across a daylight-saving change, an expression whose hour or minute field
// starts with "*", "0/" or "/" follows elapsed time: it fires in both passes of
// a repeated hour and not in a skipped one. Any other fires in the first pass
// only, and once at the first instant after a skipped hour that holds its times.
//
// # Limits
//
// An expression holds at most 1,024 bytes. Fire times are whole milliseconds up
// to the end of the year 9999, and a year field covers 1970 to 2199.
//
// Zone rules come from the machine, or from a copy linked into the program if
// the machine has none. Replicas whose rules differ will disagree about a zone
// that changed between the two versions.
package schedule
