// Package host is what a node provides to the shards and queues that run on it: the
// permit to work, time, goroutines, and places to report to.
//
// Shards and queues reach etcd only through a [Session], and start timers and goroutines
// only through a [Runtime]. The simulation replaces those two, and runs the rest as it is.
package host
