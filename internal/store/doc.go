// Package store is what Rota keeps in etcd: the keys, the encoding of their values, and typed
// reads and writes. docs/keys.md lists the keys. Package registry does the I/O, and the pure
// packages decide what to write.
//
// A [Store] is one namespace, and reads it. Writes take one of these paths:
//
//   - A node's [Session] writes its shards through [Records], and its tasks as a [TaskWrite].
//   - The leader's [Term] applies an [Edit] for as long as it leads.
//   - A client's [ClientSession] applies edits and task writes.
//   - [Store.Apply] applies an edit whose own conditions keep it from landing twice.
//
// # Contract
//
//   - An edit is atomic, and lands only if the keys that it was made from are unchanged.
//   - Every write of a shard requires the revision of its job. So a pause or an edit also
//     binds a node whose watch has stalled.
//   - A shard's record reads the same whether it is in the shard's own key or packed with others.
//   - A corrupt value affects only what it describes. Each decoder says what it makes of one.
//   - New work asks [Store.Admit] for room first. A node's other writes are slowed, and then
//     held back, when etcd is nearly full.
//
// # Limits
//
//   - A read of many keys, such as [Store.Snapshot], is not at one revision unless it says so.
//   - The space that a write takes is an estimate. See package quota.
//   - A node joins only a namespace in the current [Format]. Package migrate converts older ones.
package store
