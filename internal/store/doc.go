// Package store is the only part of Rota that speaks etcd. It is exported for
// tools; services use package rota, and this API may change in any release.
//
// A [Store] is one namespace. [Store.Join] opens a [Session]: a lease with its
// own keep-alive loop, through which a node reads and writes in batches. A
// [Cache] follows the keys that every node needs.
//
// Every call has a deadline and is repeated until it is answered or its context
// ends, because a frozen etcd member accepts requests and never replies. All
// keys lie under the namespace's prefix, so a user with rights to that prefix
// alone can do everything but compact.
//
// The server must allow etcd's default transaction: 128 operations and 1.5 MiB.
package store
