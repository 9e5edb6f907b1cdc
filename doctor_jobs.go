package rota

import (
	"context"
	"fmt"
	"strings"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
)

// checkJobs lists each reason that calls for an alert, under the check for its health.
func (c *Client) checkJobs(ctx context.Context, nodes map[string]store.NodeInfo) ([]Check, error) {
	jobs, err := c.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	declared, err := c.store.Declared(ctx, "")
	var invalid, held, failed, orphans, disputes []string
	healths := map[JobHealth]int{}
	for i := range jobs {
		j := &jobs[i]
		name := fmt.Sprintf("%q", j.Spec.Name)
		healths[j.Health]++
		for _, reason := range j.Reasons {
			switch text := reasonLine(name, reason); {
			case !reason.Alert:
			case reason.Health == JobInvalid:
				invalid = append(invalid, text)
			case reason.Health == JobFailed, reason.Kind == ReasonUpstreamFailed:
				failed = append(failed, text)
			default:
				held = append(held, text)
			}
		}
		if variants := declared[j.Spec.Name]; len(variants) == 0 && len(nodes) > 0 {
			orphans = append(orphans, "no live node declares "+name)
		} else if len(variants) > 1 {
			disputes = append(disputes, name+": "+disagreement(variants, nodes))
		}
	}
	return []Check{
		check("jobs", LevelProblem, invalid, fmt.Sprintf("%d, and all are valid%s", len(jobs), countHealths(healths)), "`rota why JOB` says what to do."),
		check("shards", LevelProblem, held, "nothing is overdue, blocked, stuck or parked", "`rota why JOB` says what to do."),
		check("runs", LevelWarning, failed, "no window is open, and no task has failed",
			"`rota why JOB` says what failed. `rota rerun JOB --failed` reruns the open windows, and `rota dismiss JOB` gives them up."),
		check("declarations", LevelWarning, orphans, "no job has been left behind", "If it is gone for good, `rota delete JOB`."),
		check("replicas", LevelWarning, disputes, "they agree on every spec", "That is normal during a deploy. The stored spec stays until they agree."),
	}, err
}

func reasonLine(name string, r Reason) string {
	if len(r.Shards) > 0 {
		name += " " + names.Shards(r.Shards)
	}
	return fmt.Sprintf("%s: %s: %s", name, r.Health, r.Text)
}

// countHealths writes how many jobs have each health, as ": 7 ok, 1 paused".
func countHealths(counts map[JobHealth]int) string {
	var parts []string
	for _, health := range status.Healths {
		if n := counts[JobHealth(health)]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, health))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return ": " + strings.Join(parts, ", ")
}
