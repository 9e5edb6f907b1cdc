package store

import (
	"strconv"
	"strings"

	"github.com/rota/rota/internal/names"
)

// root holds all namespaces.
const root = "/rota/"

// Keys, relative to the namespace's prefix.
//
// Those from jobsDir to releasedKey sort next to each other, so one watch gives
// a node all of them in one order. Nothing written once per run may sort there.
const (
	auditDir    = "audit/"
	declaredDir = "declared/"
	failedDir   = "failed/"
	fannedDir   = "fanned/"
	flowDir     = "flow/"
	formatKey   = "format"
	historyDir  = "history/"

	jobsDir        = "jobs/"
	leaderKey      = "leader"
	maintenanceDir = "maintenance/"
	nodesDir       = "nodes/"
	ordersDir      = "orders/"
	pendingDir     = "pending/"
	pingKey        = "ping"
	planDir        = "plan/"
	pulseDir       = "pulse/"
	releasedKey    = "released"

	reportsDir   = "reports/"
	resultsDir   = "results/"
	seqDir       = "seq/"
	shardsDir    = "shards/"
	standbyDir   = "standby/"
	tasksDir     = "tasks/"
	tokenBaseKey = "token-base"
	triggersDir  = "triggers/"
	workingDir   = "working/"
)

// ShardID names a shard of a job, in whichever generation.
type ShardID struct {
	Job   string `json:"job"`
	Index int    `json:"shard"`
}

func jobKey(job string) string   { return jobsDir + names.Escape(job) }
func planKey(job string) string  { return planDir + names.Escape(job) }
func orderKey(id ShardID) string { return jobDir(ordersDir, id.Job) + strconv.Itoa(id.Index) }

// jobDir ends in a separator, so that "pay" is no prefix of "pay-eu".
func jobDir(dir, job string) string { return dir + names.Escape(job) + "/" }

func generationDir(job string, generation int64) string {
	return jobDir(shardsDir, job) + strconv.FormatInt(generation, 10) + "/"
}

func shardKey(id ShardID, generation int64) string {
	return shardsDir + names.Escape(id.Job) + "/" + strconv.FormatInt(generation, 10) + "/" + strconv.Itoa(id.Index)
}

// splitNumber splits "<name>/<number>".
func splitNumber[N int | int64](key string) (name string, _ N, ok bool) {
	name, digits, _ := strings.Cut(key, "/")
	number, err := strconv.ParseInt(digits, 10, 64)
	return names.Unescape(name), N(number), err == nil
}
