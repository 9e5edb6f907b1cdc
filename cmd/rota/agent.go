package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/agent"
	"github.com/rota/rota/cmd/rota/internal/agent/process"
)

func agentCommand() *cobra.Command {
	var (
		config rota.Config
		path   string
		check  bool
	)
	cmd := &cobra.Command{
		Use:   "agent -f FILE",
		Short: "Run a node whose jobs are commands and HTTP calls",
		Long: `Runs the jobs of a YAML file. Agents with the same file divide the shards, and
take over from one that dies. A command gets its run as ROTA_JOB, ROTA_SHARD,
ROTA_SHARD_PARAM and so on. Ctrl-C or TERM drains the agent.

  jobs:
    - name: pay
      schedule: "0 0 2 * * ?"
      shardParams: [beijing, shanghai]
      command: [./settle.sh]`,
		Args: cobra.NoArgs,
	}
	conn := connectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		jobs, err := agent.Load(path)
		if err != nil {
			return err
		}
		// A node checks the flags, and the jobs against each other, without using its client.
		if _, err := newAgentNode(cmd.Context(), clientv3.NewCtxClient(cmd.Context()), config, jobs, io.Discard); err != nil {
			return err
		}
		for _, j := range jobs {
			for _, name := range j.Unlisted() {
				cmd.PrintErrf("Warning: job %q: ${%s} stays as text. To read the variable, add secrets: [%[2]s] to the job.\n", j.Name, name)
			}
		}
		if check {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s is valid. Jobs: %d.\n", path, len(jobs))
			return err
		}
		config.Logger = stderrLogger(cmd)
		return runAgent(cmd.Context(), conn, config, jobs, cmd.OutOrStdout())
	}
	flags := cmd.Flags()
	flags.StringVarP(&path, "file", "f", "", "YAML `file` of jobs")
	flags.BoolVar(&check, "check", false, "validate the file and its secrets, and exit, without etcd")
	flags.StringVar(&config.NodeID, "node-id", "", "this node's name for operators (default <host>-<pid>)")
	flags.IntVar(&config.Weight, "weight", 1, "this node's share of shards, from 1 to 1000")
	flags.StringToStringVar(&config.Labels, "labels", nil, "labels for jobs' selectors, as `key=value,...`")
	flags.DurationVar(&config.LeaseTTL, "lease-ttl", 10*time.Second, "how long a dead agent keeps its shards")
	flags.DurationVar(&config.DrainTimeout, "drain-timeout", 20*time.Second, "how long runs may continue after Ctrl-C or TERM")
	flags.Func("etcd-quota", "etcd's quota, as a `size` like 8GiB, if etcd does not report it (default 2GiB)", func(text string) error {
		bytes, err := humanize.ParseBytes(strings.TrimSpace(text))
		if err != nil || bytes < 1<<20 || bytes > math.MaxInt64/1000 {
			return errors.New("give a size of 1MiB or more, like 8GiB")
		}
		config.EtcdQuota = int64(bytes)
		return nil
	})
	flags.BoolVar(&config.NoCompaction, "no-compaction", false, "never compact etcd; it must then compact itself")
	cobra.CheckErr(cmd.MarkFlagRequired("file"))
	return cmd
}

func stderrLogger(cmd *cobra.Command) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(cmd.ErrOrStderr())), zap.InfoLevel))
}

// newAgentNode returns a node that is to run with ctx.
func newAgentNode(ctx context.Context, etcd *clientv3.Client, config rota.Config, jobs []agent.Job, out io.Writer) (*rota.Node, error) {
	// Config treats zero as "use the default", which is not what someone who types 0 wants.
	if config.Weight == 0 || config.LeaseTTL == 0 {
		return nil, errors.New("--weight and --lease-ttl cannot be 0")
	}
	if config.DrainTimeout < agent.MinDrainTimeout {
		return nil, fmt.Errorf("--drain-timeout %v is less than %v, which a command needs to end", config.DrainTimeout, agent.MinDrainTimeout)
	}
	node, err := rota.NewNode(etcd, config)
	if err != nil {
		return nil, err
	}
	for _, j := range jobs {
		if err := node.Register(j.Spec, j.Handler(out, ctx.Done())); err != nil {
			return nil, err
		}
	}
	return node, nil
}

func runAgent(ctx context.Context, conn *connection, config rota.Config, jobs []agent.Job, out io.Writer) error {
	surviveClosedOutput()
	if err := process.AdoptOrphans(); err != nil {
		return err
	}
	etcd, err := conn.dial(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()
	config.Namespace = conn.namespace
	node, err := newAgentNode(ctx, etcd, config, jobs, out)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		// Only a warning: the job's selector may keep it off this machine.
		if err := j.Probe(); err != nil {
			config.Logger.Warn("the command cannot start here", zap.String("job", j.Name), zap.Error(err))
		}
	}
	return node.Run(ctx)
}
