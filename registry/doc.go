// Package registry uses etcd as a transport: leases, an election, watches and group commit.
// It knows keys and bytes, and nothing of jobs. It is exported for tools; services use
// package rota, and this API may change in any release.
//
// A [Conn] is one key prefix, and all keys in this API are relative to that. [Conn.Join] opens
// a [Session]: a lease with its own keep-alive loop, through which a node reads and writes in
// batches. A [ClientSession] does the same for a program that is not a node. A [Term] is a
// session's time as the leader, and a [Cache] mirrors a range of keys.
//
// # Contract
//
//   - A session's [Write] lands at most once, and its [Result] is definite. A write that was
//     reported as refused never lands later, even if a copy of it is still on its way to etcd.
//   - Once a session's registration is gone, none of its writes lands. Once the leader key has
//     changed, no write of the former term lands.
//   - [Session.Guard] stops holding before etcd can expire the lease.
//   - A cache may lag, but it ends up with every change. If its watch fails or goes silent,
//     it lists the keys again.
//   - If etcd's revision goes back, as after a restore from a backup, all sessions end and
//     all caches list again.
//   - A call is repeated until etcd answers or the context ends, because a frozen member accepts
//     requests and never replies. The few calls that make one try say so. The error of a
//     call that gives up matches rota.ErrUnavailable, unless the caller cancelled it.
//
// # Limits
//
//   - A session's writes have no order among themselves. A caller that needs one waits for
//     each result before it submits the next write.
//   - If a session or a context ends before the result comes, the write's outcome is unknown.
//   - A write through [Conn.Apply] has no session, so only its own conditions keep it from
//     landing twice.
//   - The server should allow etcd's default transaction: 128 operations and 1.5 MiB. With
//     less, a session packs smaller batches, but reads of many keys fail.
//   - The package does not know how full etcd is. A [Meter] counts and paces a session's writes.
//
// # Keys
//
// The package keeps four keys for itself: [SequenceDir], [LeaderKey], [SignalKey] and
// "token-base". It touches nothing outside the prefix, so a user with rights to that
// prefix alone can do everything but compact.
package registry
