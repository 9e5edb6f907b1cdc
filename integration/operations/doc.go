// Package operations holds the random-operations test. Through the public API, it does
// to real nodes what operators, deploys and faults do, in a seeded random order. After
// each step a small model, which knows only what the handlers saw, checks promises P2, P10 and P11.
package operations
