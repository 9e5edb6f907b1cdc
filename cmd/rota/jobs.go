package main

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/job"
)

func jobsCommand() *cobra.Command {
	var unhealthy bool
	cmd := &cobra.Command{
		Use:   "jobs [JOB]",
		Short: "List jobs and queues, or show one with its settings",
		Args:  takesArgs(0, 1),
	}
	cmd.Flags().BoolVar(&unhealthy, "unhealthy", false, "list only those whose health is not ok")
	return operate(cmd, aJob, withJSON, func(o *operation) error {
		if o.name != "" {
			return o.showJob()
		}
		jobs, err := o.client.Jobs(o.ctx)
		if err != nil {
			return err
		}
		none := o.emptyNotice("jobs")
		if all := len(jobs); unhealthy && all > 0 {
			none = func() { o.notef("Checked %s, and found none unhealthy.", display.Count(all, "job")) }
			jobs = slices.DeleteFunc(jobs, func(j rota.JobStatus) bool { return j.Health == rota.JobOK })
		}
		// Many jobs share a schedule, and finding its zone means parsing it.
		zones := map[[2]string]*time.Location{}
		table := display.NewTable("JOB", "HEALTH", "SHARDS", "SCHEDULE", "NEXT RUN", "NOTES")
		return printRows(o, jobs, none, table, func(j *rota.JobStatus) []string {
			timing := [2]string{j.Spec.Schedule, j.Spec.TimeZone}
			if zones[timing] == nil {
				zones[timing] = zoneOf(&j.Spec)
			}
			return []string{
				j.Spec.Name, string(j.Health), strconv.Itoa(len(j.Shards)), display.Brief(scheduleOf(j)),
				display.Time(j.Next, zones[timing]), strings.Join(jobNotes(j), ", "),
			}
		})
	})
}

func scheduleOf(j *rota.JobStatus) string {
	switch {
	case j.Queue:
		return "queue"
	case len(j.Spec.After) > 0:
		return "after " + strings.Join(j.Spec.After, ", ")
	}
	return j.Spec.Schedule
}

func jobNotes(j *rota.JobStatus) (notes []string) {
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(j.Paused && j.Health != rota.JobPaused, "paused")
	note(j.Spec.Broadcast, "broadcast")
	note(len(j.Overridden) > 0, "overridden")
	note(j.Disputed, "nodes disagree")
	note(j.Resizing, "resizing")
	note(j.Deleting, "being deleted")
	if j.OpenWindows > 0 {
		notes = append(notes, display.Count(j.OpenWindows, "open window"))
	}
	if len(j.Requests) > 0 {
		notes = append(notes, display.Count(len(j.Requests), "request"))
	}
	return notes
}

func (o *operation) showJob() error {
	j, err := o.job()
	if err != nil {
		return err
	}
	if o.json {
		return o.out.JSON(j)
	}
	zone := zoneOf(&j.Spec)
	o.out.Linef("%s: %s", j.Spec.Name, strings.Join(append([]string{string(j.Health)}, jobNotes(j)...), ", "))
	for _, reason := range j.Reasons {
		text := reason.Text
		if len(reason.Shards) > 0 && !j.Spec.Broadcast {
			text = names.Shards(reason.Shards) + ": " + text
		}
		o.out.Text("  ", string(reason.Health)+": "+text)
	}
	if !j.Next.IsZero() {
		o.out.Linef("Next run: %s (%s)", display.Time(j.Next, zone), display.Relative(j.Next, o.client.Now()))
	}
	if len(j.Shards) > 0 {
		o.out.Linef("Shards: %s", shardSummary(j.Shards))
	}
	if len(j.Followers) > 0 {
		o.out.Linef("Follow-ups: %s", strings.Join(j.Followers, ", "))
	}
	if j.Health != rota.JobOK {
		o.out.Linef("To learn why: %s", o.command("why"))
	}
	o.out.Linef("")
	o.out.Table(settingsTable(j))
	if len(j.Requests) > 0 {
		table := display.NewTable("REQUEST", "CAUSE", "MADE", "FOR")
		for _, r := range j.Requests {
			table.Add(strconv.FormatInt(r.ID, 10), string(r.Cause), fmt.Sprintf("%d of %d", r.Made, r.Runs), requestScope(r, zone))
		}
		o.out.Linef("")
		o.out.Table(table)
	}
	return nil
}

func shardSummary(shards []rota.ShardStatus) string {
	counts := map[rota.ShardState]int{}
	for i := range shards {
		counts[shards[i].State]++
	}
	var parts []string
	for state, n := range counts {
		parts = append(parts, fmt.Sprintf("%d %s", n, state))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

// settingsTable lists the spec's fields that are set, under their names in JSON.
func settingsTable(j *rota.JobStatus) *display.Table {
	table := display.NewTable("SETTING", "VALUE", "FROM", "THE CODE SAYS")
	active, declared := reflect.ValueOf(j.Spec), reflect.ValueOf(*cmp.Or(j.Declared, &j.Spec))
	for i, field := range reflect.VisibleFields(reflect.TypeFor[job.Spec]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		value, inCode := settingText(active.Field(i)), settingText(declared.Field(i))
		switch {
		case slices.Contains(j.Overridden, name):
			table.Add(name, value, "override", inCode)
		case value != inCode:
			table.Add(name, value, "before the resize", inCode)
		case name == "timeZone" && value == "":
			table.Add(name, zoneOf(&j.Spec).String(), "code", "")
		case value != "":
			table.Add(name, value, "code", "")
		}
	}
	return table
}

func settingText(field reflect.Value) string {
	if field.IsZero() {
		return ""
	}
	switch value := field.Interface().(type) {
	case time.Time:
		return display.Time(value, time.UTC)
	case job.Backoff:
		return cmp.Or(settingText(reflect.ValueOf(value.Min)), "default") + " to " + cmp.Or(settingText(reflect.ValueOf(value.Max)), "default")
	case []string:
		return display.Brief(display.Quoted(value))
	case map[string]string:
		return display.Brief(labelsText(value))
	default:
		return display.Brief(fmt.Sprint(value))
	}
}
