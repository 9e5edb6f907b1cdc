// Package wheel runs callbacks after a delay or at a deadline, as
// [time.AfterFunc] does, for programs that keep a great many timers.
// Scheduling and stopping take constant time, and a pending timer takes 32
// bytes.
//
// # Contract
//
// A callback never starts early. It may start up to one tick late, plus
// whatever the operating system and the Go scheduler add. Callbacks run
// concurrently and in no promised order. One may block, panic, call
// [runtime.Goexit] or use the wheel without disturbing any other.
//
// Time is measured on the monotonic clock, so a pending timer does not follow
// a step of the wall clock. A wheel owns a goroutine, and on Linux a file
// descriptor, until [Wheel.Close]. A wheel made inside a [testing/synctest]
// bubble runs on the bubble's clock.
//
// # Slots, levels and cascading
//
// Time is cut into ticks, by default of a millisecond. A slot is an unsorted
// list of the timers due in one span of time, and a level is a ring of 64
// slots. Each level's slots are 32 times as wide as those of the level below:
//
//	level   slot width   looks ahead
//	0       1 ms         64 ms
//	1       32 ms        2 s
//	2       1 s          65 s
//	3       33 s         35 min
//
// and so on, up to the largest [time.Duration]. A timer goes into the lowest
// level that looks far enough ahead. Only level 0 fires. As a higher slot draws
// near, its timers cascade: each is filed again, and lands in a narrower slot.
//
// A ring spans two slots of the level above, so a slot can cascade a whole
// slot's width before its first timer is due. It does so a few hundred timers
// at a time, and timers that fall due meanwhile go first.
//
// Nothing ticks. A bitmap per level tells which slots are occupied, and the
// wheel sleeps until the first of them needs it.
package wheel
