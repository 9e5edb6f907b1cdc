// Package simulation has only tests. They run Rota's real shards, queues, handler calls, record
// encoding and leader decisions on several nodes, against a fake etcd and in fake time. A seed
// decides the job, the faults, the operators' actions and every delay, so a failure replays exactly.
//
// What is faked is package registry, the loops of packages node and leader, and the users' handlers.
package simulation
