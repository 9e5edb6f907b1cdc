package sharding

// MaxWeight is the greatest [Node.Weight].
const MaxWeight = 1000

// maxShards keeps a corrupt shard count from exhausting memory.
const maxShards = 1 << 20

// Node is a replica that can run shards.
type Node struct {
	// ID is unique and not empty.
	ID string
	// Name is a label that may repeat. Nodes are ordered by Name, then ID.
	Name string
	// Weight is the node's capacity relative to the others. Less than 1 counts
	// as 1, and more than MaxWeight as MaxWeight.
	Weight int
	// Labels are what a [Job.Selector] matches.
	Labels map[string]string
}

// Job is what placement needs to know of a job.
type Job struct {
	// Name is unique.
	Name string
	// Shards is the number of shards, at most 1,048,576.
	Shards int
	// Strategy places the shards. Nil means sticky.
	Strategy Strategy
	// Selector limits the job to nodes that carry all these labels.
	Selector map[string]string
	// Nodes limits the job to the nodes with these IDs, those that declare it.
	// Nil means all nodes, and an empty slice none. Unknown IDs are ignored.
	Nodes []string
}

// Plan maps a job's name to the node ID of each of its shards. The ID is ""
// where no node can run the shard.
type Plan map[string][]string
