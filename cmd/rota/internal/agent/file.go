package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"

	"github.com/rota/rota/cmd/rota/internal/agent/source"
	"github.com/rota/rota/job"
)

// Load reads and validates a file of jobs, and fills in their secrets from the environment.
func Load(path string) ([]Job, error) {
	text, err := source.Read(path)
	if err != nil {
		return nil, err
	}
	jobs, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := fillSecrets(jobs, os.Getenv); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	home, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	for i, j := range jobs {
		if j.HTTP == nil && !filepath.IsAbs(j.Dir) {
			jobs[i].Dir = filepath.Join(home, j.Dir)
		}
	}
	return jobs, nil
}

// Parse returns the jobs of every document in a file's text. There is at least one.
func Parse(text string) ([]Job, error) {
	documents, err := source.Documents(text)
	if err != nil {
		return nil, err
	}
	var jobs []Job
	lines := map[string]int{}
	for _, document := range documents {
		if err := rejectTagsAndNulls(document); err != nil {
			return nil, err
		}
		var file struct {
			Jobs []entry `json:"jobs"`
		}
		if err := newDecoder().DecodeFromNode(document, &file); err != nil {
			return nil, source.Explain(err)
		}
		for _, e := range file.Jobs {
			if first, taken := lines[e.job.Name]; taken {
				return nil, fmt.Errorf("line %d: job %q is already on line %d", e.line, e.job.Name, first)
			}
			lines[e.job.Name] = e.line
			jobs = append(jobs, e.job)
		}
	}
	if len(jobs) == 0 {
		return nil, errors.New(`has no jobs; list them under "jobs:"`)
	}
	return jobs, nil
}

// entry is a valid job and the line where it starts.
type entry struct {
	job  Job
	line int
}

func (e *entry) UnmarshalYAML(decode func(any) error) error {
	var node ast.Node
	if err := decode(&node); err != nil {
		return err
	}
	e.line = node.GetToken().Position.Line
	err := decode(&e.job)
	if _, hasLine := errors.AsType[yaml.Error](err); hasLine {
		return err
	} else if err != nil {
		return fmt.Errorf("in the job on line %d: %w", e.line, err)
	}
	e.job.CatchUp = job.CatchUp(strings.ToLower(string(e.job.CatchUp)))
	if err := e.job.Validate(); err != nil {
		return fmt.Errorf("line %d: %w", e.line, err)
	}
	return nil
}

// rejectTagsAndNulls keeps [ls, ~] from becoming ["ls", ""], and "!urgent x" from becoming
// "x". The library also panics on a tag where it expects a list.
func rejectTagsAndNulls(document ast.Node) error {
	if tags := ast.Filter(ast.TagType, document); len(tags) > 0 {
		return fmt.Errorf("line %d: ! starts a YAML tag; put quotes around text", tags[0].GetToken().Position.Line)
	}
	for _, list := range ast.Filter(ast.SequenceType, document) {
		for _, item := range list.(*ast.SequenceNode).Values {
			if item.Type() == ast.NullType {
				return fmt.Errorf("line %d: a list item is empty or null; put quotes around text", item.GetToken().Position.Line)
			}
		}
	}
	return nil
}

// newDecoder is stricter than the library, which reads 2.5 as 2, and a time that it cannot parse as
// no time.
func newDecoder() *yaml.Decoder {
	return source.NewDecoder(
		yaml.DisallowUnknownField(),
		yaml.AllowFieldPrefixes("x-"),
		scalar(strconv.Atoi, "a whole number"),
		scalar(source.ParseBool, "true or false"),
		scalar(time.ParseDuration, "a duration such as 30s or 1h30m"),
		scalar(parseTime, "a time with its offset, such as 2027-12-24T18:00:00+01:00"),
	)
}

func parseTime(text string) (time.Time, error) {
	return time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1))
}

func scalar[T any](parse func(string) (T, error), want string) yaml.DecodeOption {
	return yaml.CustomUnmarshaler(func(value *T, raw []byte) (err error) {
		text := strings.Trim(string(raw), " \t\n\"'")
		if *value, err = parse(text); err != nil {
			return fmt.Errorf("%.40q is not %s", text, want)
		}
		return nil
	})
}
