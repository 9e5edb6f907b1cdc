package rota

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/store"
)

// Check is one result of Doctor.
type Check struct {
	Name   string `json:"name"`
	Level  Level  `json:"level"`
	Text   string `json:"text"`
	Advice string `json:"advice,omitempty"`
}

// Level says how much a check matters.
type Level string

// The levels of a check.
const (
	LevelOK      Level = "ok"
	LevelWarning Level = "warning"
	LevelProblem Level = "problem"
)

// Doctor examines etcd, the nodes and the jobs. It takes about a second, in which it
// watches etcd grow and asks each node for its clock and its health.
func (c *Client) Doctor(ctx context.Context) (checks []Check, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		nodes, err := c.store.Nodes(ctx)
		if err != nil {
			return err
		}
		checks = c.checkMembers(ctx)
		space := c.watchSpace(ctx)
		ofNodes, err := c.checkNodes(ctx, nodes)
		if err != nil {
			return err
		}
		ofFormat, err := c.checkMigration(ctx, nodes)
		if err != nil {
			return err
		}
		ofJobs, err := c.checkJobs(ctx, nodes)
		checks = slices.Concat(checks, space(), ofFormat, ofNodes, ofJobs)
		return err
	})
	return checks, err
}

// check returns an OK check if there are no complaints.
func check(name string, level Level, complaints []string, fine, advice string) Check {
	if len(complaints) == 0 {
		return Check{name, LevelOK, fine, ""}
	}
	const most = 10
	if slices.Sort(complaints); len(complaints) > most {
		complaints = append(complaints[:most], fmt.Sprintf("and %d more", len(complaints)-most))
	}
	return Check{name, level, strings.Join(complaints, "\n"), advice}
}

// checkNodes also tests the right to write, as the ping needs it.
func (c *Client) checkNodes(ctx context.Context, nodes map[string]store.NodeInfo) ([]Check, error) {
	sent := c.clock.Own()
	pingCtx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	revision, err := c.store.Ping(pingCtx)
	if err != nil {
		return []Check{{"rights", LevelProblem, "this user can read the namespace but could not write to it: " + err.Error(),
			"Nodes and operators need readwrite on the namespace's prefix. Clocks and nodes' health were not checked."}}, nil
	}
	var silent, problems, warnings, skewed []string
	heard := map[string]bool{}
	for len(heard) < len(nodes) && pingCtx.Err() == nil {
		reports, err := c.store.Reports(ctx, revision)
		if err != nil {
			return nil, err
		}
		for lease, report := range reports {
			node, listed := nodes[lease]
			if heard[lease] || !listed {
				continue
			}
			// Its clock was read between the ping and now, so only what lies outside is skew.
			heard[lease] = true
			if ahead := max(report.Wall.Sub(c.clock.Own()), 0) + min(report.Wall.Sub(sent), 0); ahead.Abs() > clock.Alarm {
				skewed = append(skewed, fmt.Sprintf("%s is %v off from this machine", node.Name, ahead.Round(100*time.Millisecond)))
			}
			for _, text := range report.Problems {
				problems = append(problems, node.Name+": "+text)
			}
			for _, text := range report.Warnings {
				warnings = append(warnings, node.Name+": "+text)
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	for lease, node := range nodes {
		if !heard[lease] {
			silent = append(silent, node.Name+" is registered but does not answer; it may have just died")
		}
	}
	if len(nodes) == 0 {
		silent = []string{"no node is running"}
	}
	return []Check{
		{Name: "rights", Level: LevelOK, Text: "this user can read and write the namespace"},
		check("nodes", LevelProblem, append(silent, problems...), fmt.Sprintf("%d running, and all answer", len(nodes)), "See those nodes' logs."),
		check("warnings", LevelWarning, warnings, "no node has any", ""),
		check("clocks", LevelWarning, skewed, fmt.Sprintf("within %v of this machine's", clock.Alarm), "Check NTP there, or here if all are off alike."),
	}, nil
}
