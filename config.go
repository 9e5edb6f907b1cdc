package rota

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rota/rota/internal/cmdline"
	"github.com/rota/rota/internal/leader"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/node"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

// Config sets up a Node. The zero value works.
type Config struct {
	// Namespace separates services that share an etcd. Default "default".
	Namespace string
	// NodeID labels the node for operators and need not be unique. Default
	// "<host>-<pid>".
	NodeID string
	// LeaseTTL is how long a dead node keeps its shards, and so the longest etcd
	// outage that cancels no run. From 3 s to 1 h, rounded up to whole seconds.
	// Default 10 s.
	LeaseTTL time.Duration
	// DrainTimeout is how long runs may go on once Run's context has ended,
	// before they are cancelled with job.ErrShutdown. Default 20 s.
	DrainTimeout time.Duration
	// Logger never blocks the node. Default: warnings and errors to stderr.
	Logger *zap.Logger

	// Weight is the node's share of shards, from 1 to 1000. Default 1.
	Weight int
	// Labels are matched by a job's Selector.
	Labels map[string]string
	// Strategies are placements of your own, for a job to name. They run on the
	// leader, so give every replica the same.
	Strategies map[string]sharding.Strategy

	// Middleware wraps every handler; the first is outermost.
	Middleware []job.Middleware
	// OnEvent is called with each event, in order, on one goroutine. It cannot
	// hold the node up: once it is 65,536 events behind, more are dropped.
	OnEvent func(job.Event)

	// Build names this program's version. A parked run is tried again by a build
	// that has not tried it. Default: a digest of the executable's build information.
	Build string
	// NoCompaction stops the leader from compacting etcd. Compaction is cluster-wide, so the
	// leader keeps five minutes of history unless Rota's own writes are about to fill etcd.
	NoCompaction bool
	// EtcdQuota is the quota, in bytes, of an etcd before 3.6, which does not tell
	// its own, or of one that tells it only to root. Default 2 GiB, as in etcd.
	EtcdQuota int64
	// Now is the wall clock that schedules follow. Default time.Now.
	Now func() time.Time
}

const (
	defaultNamespace = cmdline.DefaultNamespace
	minLeaseTTL      = 3 * time.Second
	maxLeaseTTL      = time.Hour
)

func (c Config) withDefaults(host string) Config {
	c.Namespace = cmp.Or(c.Namespace, defaultNamespace)
	c.NodeID = cmp.Or(c.NodeID, fmt.Sprintf("%s-%d", host, os.Getpid()))
	c.LeaseTTL = cmp.Or(c.LeaseTTL, 10*time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 20*time.Second)
	c.Weight = cmp.Or(c.Weight, 1)
	c.Build = cmp.Or(c.Build, thisBuild())
	if c.Logger == nil {
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		c.Logger = zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.WarnLevel))
	}
	return c
}

func (c Config) validate() error {
	for _, f := range []struct {
		field string
		err   error
	}{
		{"Namespace", names.Check(c.Namespace)},
		{"NodeID", names.Check(c.NodeID)},
		{"Build", names.Check(c.Build)},
		{"Labels", names.CheckLabels(c.Labels)},
	} {
		if f.err != nil {
			return fmt.Errorf("%s: %w", f.field, f.err)
		}
	}
	switch {
	case strings.ContainsFunc(c.Build, unicode.IsSpace):
		return fmt.Errorf("Build: %q contains white space", c.Build)
	case c.LeaseTTL < minLeaseTTL || c.LeaseTTL > maxLeaseTTL:
		return fmt.Errorf("LeaseTTL: %v is not between %v and %v", c.LeaseTTL, minLeaseTTL, maxLeaseTTL)
	case c.DrainTimeout < time.Millisecond:
		return fmt.Errorf("DrainTimeout: %v is less than 1ms", c.DrainTimeout)
	case c.Weight < 1 || c.Weight > sharding.MaxWeight:
		return fmt.Errorf("Weight: %d is not between 1 and %d", c.Weight, sharding.MaxWeight)
	case c.EtcdQuota != 0 && c.EtcdQuota < 1<<20:
		return fmt.Errorf("EtcdQuota: %d bytes is less than 1 MiB", c.EtcdQuota)
	case slices.ContainsFunc(c.Middleware, func(m job.Middleware) bool { return m == nil }):
		return errors.New("Middleware: an entry is nil")
	}
	for name, strategy := range c.Strategies {
		if _, builtIn := sharding.Named(name); builtIn {
			return fmt.Errorf("Strategies: the name %q is taken by a built-in strategy", name)
		}
		if strategy == nil {
			return fmt.Errorf("Strategies: %q is nil", name)
		}
	}
	return nil
}

func (c Config) forNode(host string) node.Config {
	strategies := map[string]sharding.Strategy{}
	for name, strategy := range c.Strategies {
		strategies[name] = leader.Bounded(strategy)
	}
	return node.Config{
		Namespace: c.Namespace,
		Node: store.NodeInfo{
			Name: c.NodeID, Host: host, PID: os.Getpid(), Build: c.Build, Weight: c.Weight, Labels: maps.Clone(c.Labels),
		},
		LeaseTTL:     (c.LeaseTTL + time.Second - 1).Truncate(time.Second),
		DrainTimeout: c.DrainTimeout,
		Logger:       c.Logger.Named("rota").With(zap.String("namespace", c.Namespace), zap.String("node", c.NodeID)),
		Now:          c.Now,
		OnEvent:      c.OnEvent,
		Strategies:   strategies,
		Compact:      !c.NoCompaction,
		Quota:        c.EtcdQuota,
	}
}

// thisBuild is the same for copies of one executable. Its size stands in for the
// commit, which a build made outside version control lacks.
var thisBuild = sync.OnceValue(func() string {
	h := fnv.New32a()
	if info, ok := debug.ReadBuildInfo(); ok {
		h.Write([]byte(info.String()))
	}
	if path, err := os.Executable(); err == nil {
		if stat, err := os.Stat(path); err == nil {
			h.Write(fmt.Append(nil, stat.Size()))
		}
	}
	return fmt.Sprintf("%08x", h.Sum32())
})
