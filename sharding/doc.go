// Package sharding decides which node runs each shard of each job.
//
// [Assign] takes the nodes, the jobs and the current plan, and returns the next plan. It does no
// I/O, keeps no state and never changes its inputs. The result does not depend on their order, and
// feeding it back changes nothing.
//
// # The sticky strategy
//
// A job with no [Strategy] is placed by three rules. Each holds exactly, and
// only chooses among the plans that the rules before it allow.
//
//  1. Spread. Every eligible node gets the floor or the ceiling of its share of
//     the job by weight, so equal nodes differ by at most one shard.
//  2. Balance. The nodes' totals, over jobs of every strategy, minimise the sum of
//     total²/weight. Equal nodes that can run the same jobs differ by at most
//     one shard, unless other strategies load them unevenly.
//  3. Stability. As few shards as possible change node. Where there is still a
//     choice, they go to nodes that have no shard yet, such as one just joined.
//
// # Limits
//
// Every shard counts as the same load. Since spread and balance come first, a join or a leave can
// move a shard between two nodes that both stay.
//
// Time and memory grow with the number of shards and the size of each distinct
// set of eligible nodes, not with jobs × nodes. Jobs that the same nodes declare
// should share one [Job.Nodes] slice, which is then read once. Two things cost
// more: a caller's own Strategy gets a copy of the eligible nodes for each job,
// and a long chain of node sets that barely overlap takes a pass for each link
// that load must cross.
package sharding
