// Package wheel runs callbacks after a delay or at a deadline, as [time.AfterFunc] does, for
// programs that keep very many timers. Scheduling and stopping take constant time, and a pending
// timer takes 32 bytes. [Wheel.FixedRate] and [Wheel.FixedDelay] repeat a callback, and
// [WithMaxPending] caps the number of timers.
//
// # Contract
//
// A callback never starts early. It may start up to one tick late, plus
// whatever the operating system and the Go scheduler add. Callbacks run
// concurrently and in no promised order. One may block, panic, call
// [runtime.Goexit] or use the wheel without disturbing any other.
//
// Time is measured on the monotonic clock, so a pending timer does not follow a jump of the wall
// clock. A wheel owns a goroutine, and on Linux a file descriptor, until [Wheel.Close]. A wheel
// made inside a [testing/synctest] bubble runs on the bubble's clock.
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
// and so on, up to the largest [time.Duration]. A timer goes into the lowest level that looks far
// enough ahead. Only level 0 fires. As a higher slot comes closer, its timers cascade: each is
// filed again, and lands in a narrower slot.
//
// Take a timer due in 10 s. It is filed on level 2, in the slot from 9.2 s to
// 10.2 s. At 8.2 s that slot cascades, and the timer lands on level 1, between
// 9.984 s and 10.016 s. At 9.952 s it cascades again, to its own millisecond on
// level 0. It has moved twice; had it been stopped within 8 s, as most timeouts
// are, it would not have moved at all.
//
// A ring spans two slots of the level above, so a slot can cascade a whole
// slot's width before its first timer is due. It does so a few hundred timers
// at a time, and timers that fall due meanwhile go first.
//
// A call changes only its own timer's entry. The lists are updated a few dozen entries at a time,
// and a timer that Reset postpones stays where it is until its slot cascades.
//
// There is no periodic wake-up. A bitmap per level tells which slots are occupied, and the wheel
// sleeps until the first of them needs it.
package wheel
