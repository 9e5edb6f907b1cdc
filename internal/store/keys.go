package store

import (
	"strconv"
	"strings"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

// root holds all namespaces.
const root = "/rota/"

// watchedByAll is what every node follows: the second group of keys below, with registry's
// leader and signal keys. They sort next to each other, so one watch gives a node all their
// changes in one order. Nothing that is written once per run may sort there.
var watchedByAll = registry.Range{From: jobsDir, To: registry.SignalKey + "\x00"}

// The keys, relative to the namespace's prefix, in their order. docs/keys.md says what each holds.
const (
	taskAuditDir = "audit-tasks/"
	auditDir     = "audit/"
	crashesDir   = "crashes/"
	declaredDir  = "declared/"
	failedDir    = "failed/"
	fannedDir    = "fanned/"
	flowDir      = "flow/"
	formatKey    = "format"
	historyDir   = "history/"
	irregularDir = "irregular/"

	jobsDir         = "jobs/"
	maintenanceDir  = "maintenance/"
	nodesDir        = "nodes/"
	commandsDir     = "orders/"
	requestsDir     = "pending/"
	pingKey         = "ping"
	planDir         = "plan/"
	timeRequestKey  = "pulse"
	clockSamplesDir = "pulse/"

	recurringDir = "repeating/"
	reportsDir   = "reports/"
	resultsDir   = "results/"
	retryingDir  = "retrying/"
	shardsDir    = "shards/"
	spaceKey     = "space"
	wantedKey    = "space-wanted"
	standbyDir   = "standby/"
	stoppedDir   = "stopped/"
	tasksDir     = "tasks/"
	triggersDir  = "triggers/"
	unstoredDir  = "unstored/"
	windowsDir   = "windows/"
	workingDir   = "working/"
)

// ShardID names a shard of a job, in whichever generation.
type ShardID struct {
	Job   string `json:"job"`
	Index int    `json:"shard"`
}

// JobKey returns the key of a job's record.
func JobKey(job string) string { return jobsDir + names.Escape(job) }

// NodeKey returns the key of a node's registration.
func NodeKey(id string) string { return nodesDir + id }

// CommandKey returns the key of a shard's operator command.
func CommandKey(id ShardID) string { return jobDir(commandsDir, id.Job) + strconv.Itoa(id.Index) }

// ShardsDir returns the directory of a job's shard records.
func ShardsDir(job string) string { return jobDir(shardsDir, job) }

func planKey(job string) string { return planDir + names.Escape(job) }

// jobDir ends in a separator, so that "pay" is no prefix of "pay-eu".
func jobDir(dir, job string) string { return dir + names.Escape(job) + "/" }

func generationDir(dir, job string, generation int64) string {
	return jobDir(dir, job) + strconv.FormatInt(generation, 10) + "/"
}

// shardKey is one concatenation, and so one allocation, as it is built for each run.
func shardKey(id ShardID, generation int64) string {
	return shardsDir + names.Escape(id.Job) + "/" + strconv.FormatInt(generation, 10) + "/" + strconv.Itoa(id.Index)
}

func validShard(shard int) bool { return shard >= 0 && shard < job.MaxShards }

// splitNumber splits "<name>/<number>".
func splitNumber[N int | int64](key string) (name string, _ N, ok bool) {
	name, digits, _ := strings.Cut(key, "/")
	number, err := strconv.ParseInt(digits, 10, 64)
	return names.Unescape(name), N(number), err == nil
}
