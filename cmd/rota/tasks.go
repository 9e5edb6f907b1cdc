package main

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/job"
)

// taskCall is a call of "rota tasks".
type taskCall struct {
	*operation
	ids    []string
	filter rota.TaskFilter
	task   job.Task
	at     typed.Time
	before typed.Time
	delay  time.Duration
}

// taskAction is what may follow the queue. Actions are not subcommands, since a queue may have the
// same name as an action.
type taskAction struct {
	name string
	// mostIDs is how many IDs it takes. Unless that is 0, it needs one.
	mostIDs int
	flags   []string
	run     func(*taskCall) error
}

var taskActions = []taskAction{
	{"list", 0, []string{"prefix", "state", "after", "limit", "json"}, (*taskCall).list},
	{"count", 0, []string{"json"}, (*taskCall).count},
	{"get", 1, []string{"json"}, (*taskCall).get},
	{"put", 1, []string{"at", "in", "param", "schedule", "zone"}, (*taskCall).put},
	{"reschedule", math.MaxInt, []string{"at", "in", "zone"}, (*taskCall).reschedule},
	{"cancel", math.MaxInt, nil, (*taskCall).cancel},
	{"retry", math.MaxInt, nil, (*taskCall).retry},
	{"delete", math.MaxInt, nil, (*taskCall).delete},
	{"delete-failed", 0, []string{"prefix", "before", "zone"}, (*taskCall).deleteFailed},
}

func taskActionNames() (names []string) {
	for _, action := range taskActions {
		names = append(names, action.name)
	}
	return names
}

var taskStates = []string{string(rota.TaskPending), string(rota.TaskRunning), string(rota.TaskFailed), string(rota.TaskInvalid)}

func tasksCommand() *cobra.Command {
	var (
		call   taskCall
		action taskAction
	)
	cmd := &cobra.Command{
		Use:   "tasks QUEUE [ACTION [ID...]]",
		Short: "List, count, get, put, reschedule, cancel, retry or delete a queue's tasks",
		Long: `Works on a queue's delayed tasks. The actions are:

  list              a page of tasks, by ID; the default
  count             how many are pending, running and failed
  get ID            one task in full
  put ID            create a task, or replace the one with that ID
  reschedule ID...  move tasks that have not started to another time
  cancel ID...      remove tasks that have not started, or end their schedules; asks to confirm
  retry ID...       run failed tasks, or the open windows of recurring ones, again now
  delete ID...      remove tasks that are not running; asks to confirm
  delete-failed     remove all failed tasks that do not recur; asks to confirm`,
		Example: "  rota tasks orders --state failed\n  rota tasks orders retry order-42\n  rota tasks orders put order-43 --in 30m --param unpaid",
		Args:    takesArgs(1, math.MaxInt),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			action, err = call.choose(cmd, args[1:])
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&call.filter.Prefix, "prefix", "", "list, delete-failed: only IDs that start with this `text`")
	flags.StringVar((*string)(&call.filter.State), "state", "", "list: only this `state`: "+strings.Join(taskStates, ", "))
	flags.StringVar(&call.filter.After, "after", "", "list: start after this `ID`")
	flags.IntVar(&call.filter.Limit, "limit", 100, "list: the size of the page, up to 1000")
	flags.Var(&call.at, "at", "put, reschedule: when it is due; 02:00 means the next 02:00 (for put, default now)")
	flags.Var(&call.before, "before", "delete-failed: only tasks that were due before this")
	flags.DurationVar(&call.delay, "in", 0, "put, reschedule: how long until it is due")
	flags.StringVar(&call.task.Param, "param", "", "put: its parameter, as `text`")
	flags.StringVar(&call.task.Schedule, "schedule", "", "put: make it recur by this `expression`")
	flags.StringVar(&call.task.TimeZone, "zone", "", "the time `zone` of --at, --before and --schedule (default UTC)")
	completeWith(cmd, "state", taskStates...)
	return operate(cmd, aQueue, withYes|withJSON, func(o *operation) error {
		call.operation = o
		return action.run(&call)
	})
}

// choose finds the action, and refuses what it would ignore.
func (c *taskCall) choose(cmd *cobra.Command, args []string) (taskAction, error) {
	action := taskActions[0]
	if len(args) > 0 {
		i := slices.Index(taskActionNames(), args[0])
		if i < 0 {
			return action, usagef(cmd, "after the queue comes one of %s, not %q", strings.Join(taskActionNames(), ", "), args[0])
		}
		action, c.ids = taskActions[i], args[1:]
	}
	for _, other := range taskActions {
		for _, flag := range other.flags {
			if cmd.Flags().Changed(flag) && !slices.Contains(action.flags, flag) {
				return action, usagef(cmd, "%s does not take --%s", action.name, flag)
			}
		}
	}
	c.filter.State = rota.TaskState(strings.ToLower(string(c.filter.State)))
	switch {
	case len(c.ids) > action.mostIDs:
		return action, usagef(cmd, "%q is one argument too many for %s", c.ids[action.mostIDs], action.name)
	case len(c.ids) == 0 && action.mostIDs > 0:
		return action, usagef(cmd, "%s needs a task's ID", action.name)
	case cmd.Flags().Changed("state") && !slices.Contains(taskStates, string(c.filter.State)):
		return action, usagef(cmd, "--state %q is not one of %s", c.filter.State, strings.Join(taskStates, ", "))
	case action.name == "delete-failed" && cmd.Flags().Changed("prefix") && c.filter.Prefix == "":
		return action, usagef(cmd, "--prefix is empty; leave it out to delete all failed tasks")
	case cmd.Flags().Changed("in") && c.at.Given():
		return action, usagef(cmd, "give --at or --in, not both")
	case action.name == "reschedule" && !cmd.Flags().Changed("in") && !c.at.Given():
		return action, usagef(cmd, "reschedule needs --at or --in")
	}
	return action, checkRange(cmd, "limit", c.filter.Limit, 1000)
}
