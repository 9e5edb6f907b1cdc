package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
)

func shardsCommand() *cobra.Command {
	var only typed.Shards
	cmd := &cobra.Command{
		Use:   "shards JOB",
		Short: "Show each shard's owner and state",
		Long: `Shows each shard's owner, its state and health, its current or next scheduled
time, and how its latest attempt ended. A run shows as waiting or running only after
a second in that state. A queue's shards are its partitions.`,
		Args: takesArgs(1, 1),
	}
	cmd.Flags().Var(&only, "shard", "only these shards, as 17 or 0-3,7")
	return operate(cmd, aJob, withJSON, func(o *operation) error {
		j, err := o.jobWith(only)
		if err != nil {
			return err
		}
		shards := slices.DeleteFunc(j.Shards, func(s rota.ShardStatus) bool { return len(only) > 0 && !only.Has(s.Shard) })
		zone, none := zoneOf(&j.Spec), func() { o.notef("It has no shards to show: %s.", cmp.Or(j.Invalid, "no node runs it")) }
		table := display.NewTable("SHARD", "PARAM", "NODE", "STATE", "HEALTH", "SCHEDULED", "LAST", "TOOK", "ERROR")
		return printRows(o, shards, none, table, func(s *rota.ShardStatus) []string {
			var param, took string
			if s.Shard < len(j.Spec.ShardParams) {
				param = j.Spec.ShardParams[s.Shard]
			}
			if !s.LastStarted.IsZero() {
				took = display.Duration(s.LastTook)
			}
			return []string{
				strconv.Itoa(s.Shard), display.Brief(param), s.Node, shardStateText(s, zone), string(s.Health), display.Time(s.Next, zone),
				string(s.LastOutcome), took, display.Brief(s.LastError),
			}
		})
	})
}

// jobWith reads the job, and checks that it has these shards.
func (o *operation) jobWith(shards typed.Shards) (*rota.JobStatus, error) {
	j, err := o.job()
	if err == nil && len(shards) > 0 && j.Spec.Shards > 0 && slices.Max(shards) >= j.Spec.Shards {
		return nil, exitf(exitNotFound, "job %q has no shard %d; it has shards 0 to %d", o.name, slices.Max(shards), j.Spec.Shards-1)
	}
	return j, err
}

func shardStateText(s *rota.ShardStatus, zone *time.Location) string {
	text := string(s.State)
	switch {
	case (s.State == rota.ShardRunning || s.State == rota.ShardStuck) && !s.Started.IsZero():
		text += " since " + display.Second(s.Started, zone)
	case s.State == rota.ShardRetrying && !s.Due.IsZero():
		text += fmt.Sprintf(" at %s (attempt %d)", display.Second(s.Due, zone), s.Attempt)
	}
	if s.Cause != "" {
		text += ", " + string(s.Cause)
	}
	if s.Paused && s.State != rota.ShardPaused {
		text += ", paused"
	}
	if s.Overdue {
		text += ", overdue"
	}
	return text
}
