// Package agent turns a YAML file of jobs into handlers that run commands and call
// URLs.
//
// What is run or called comes only from the file. What comes from etcd, which is the run, is passed
// only as data: in variables, headers or JSON.
//
// A command's processes end with the run, and with the agent no matter how it dies; see package
// process.
package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

// Job is one entry of the file. It has a Command or HTTP, and not both.
type Job struct {
	job.Spec `json:",inline"`

	// Command is the program and its arguments. No shell reads them.
	Command []string `json:"command,omitempty"`
	// Dir is the command's working folder. Load makes it absolute. The default is the job file's
	// folder.
	Dir string `json:"dir,omitempty"`
	// Env adds to the agent's own variables.
	Env map[string]string `json:"env,omitempty"`

	HTTP *Request `json:"http,omitempty"`

	// Secrets names variables of the agent's environment. Load puts their values in
	// place of ${NAME} in Env and HTTP.
	Secrets []string `json:"secrets,omitempty"`
	// hidden has the secrets of the whole file, since a command inherits them all.
	hidden   mask
	unlisted []string
	// variables has NAME=value for each of Secrets, without the line end.
	variables []string

	// ElasticJobContext also passes the run as ElasticJob does: as JSON, in a last
	// argument or a shardingContext header.
	ElasticJobContext bool `json:"elasticJobContext,omitempty"`
}

// Validate reports the first thing that is wrong. It looks at nothing but j.
func (j Job) Validate() error {
	if err := j.Spec.Validate(); err != nil {
		return err
	}
	if err := cmp.Or(j.checkSecrets(), j.withSampleSecrets().checkWork()); err != nil {
		return fmt.Errorf("job %q: %w", j.Name, err)
	}
	return nil
}

func (j Job) checkWork() error {
	switch _, known := sharding.Named(j.Strategy); {
	case !known:
		return fmt.Errorf("strategy: %q is not %s, %s, %s or %s", j.Strategy,
			sharding.Sticky, sharding.AvgAllocation, sharding.Odevity, sharding.RoundRobin)
	case (len(j.Command) > 0) == (j.HTTP != nil):
		return errors.New("needs either command or http, and not both")
	case j.HTTP != nil && (j.Dir != "" || len(j.Env) > 0):
		return errors.New("dir and env are for a command, and this job has http")
	case j.HTTP != nil:
		return j.HTTP.check()
	case j.Command[0] == "":
		return errors.New("command: the program's name is empty")
	case strings.Contains(strings.Join(j.Command, ""), "\x00"):
		return errors.New("command: contains a NUL character")
	}
	for name, value := range j.Env {
		if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
			return fmt.Errorf("env: %q is empty, or contains = or a NUL character", name)
		}
	}
	return nil
}

// Handler returns the handler of a valid job. Commands' output goes to out, which
// must be safe for concurrent use, in one Write for each line. stopping is closed when
// the node is told to stop.
func (j Job) Handler(out io.Writer, stopping <-chan struct{}) job.Handler {
	if j.HTTP != nil {
		return j.call
	}
	return command{j, out, stopping}.run
}
