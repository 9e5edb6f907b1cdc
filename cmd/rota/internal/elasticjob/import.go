// Package elasticjob turns the jobs of a Spring Boot configuration into Rota's.
//
// Nothing is dropped silently. A job that cannot be carried over whole and valid is left out, with
// the reason, and a setting that has no counterpart gets a note. It sees one file, so not what Java
// code, other files or the environment set.
package elasticjob

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rota/rota/cmd/rota/internal/agent"
	"github.com/rota/rota/cmd/rota/internal/agent/source"
	"github.com/rota/rota/job"
)

// Options supply what a file does not say.
type Options struct {
	// TimeZone is the JVM's, for scheduled jobs that name none.
	TimeZone string
	// Profiles are Spring's active profiles.
	Profiles []string
}

// Result is an import, with its jobs in order of name.
type Result struct {
	// Agent holds the script and HTTP jobs, and Classes the rest.
	Agent   []agent.Job
	Classes []Class
	// Notes say what was not carried over, or will behave differently.
	Notes []string
	// LeftOut gives the reason for each job that could not be imported.
	LeftOut []string
}

// Class is a job whose Java code has to be written again in Go.
type Class struct {
	Spec job.Spec
	// Java names the class or job type.
	Java string
}

var (
	errNoZone = errors.New("has no timeZone, so it ran in the JVM's zone; name that with --time-zone, such as Asia/Shanghai")

	jobKey = regexp.MustCompile(`(?is)^elastic[-_]?job\.jobs(?:\.?\[([^\]]+)\]|\.([^.\[]+))\.?(.*)$`)
)

// Import reads a file as properties if its name says so, and otherwise as YAML.
func Import(path string, options Options) (Result, error) {
	text, err := source.Read(path)
	if err != nil {
		return Result{}, err
	}
	read := readYAML
	if strings.EqualFold(filepath.Ext(path), ".properties") {
		read = readProperties
	}
	result, err := importText(text, read, options)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

func importText(text string, read func(string) ([]document, error), options Options) (Result, error) {
	documents, err := read(text)
	if err != nil {
		return Result{}, err
	}
	settings, err := activate(documents, options.Profiles)
	if err != nil {
		return Result{}, err
	}
	jobs, sections := gather(settings)
	if len(jobs) == 0 {
		return Result{}, errors.New("has no keys under elasticjob.jobs (a properties file must be named *.properties)")
	}
	var result Result
	for _, section := range sections {
		result.Notes = append(result.Notes, sectionNote(section))
	}
	resolver := newResolver(settings)
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		c := &conversion{name: name, unread: jobs[name], resolver: resolver}
		switch err := c.addTo(&result, options.TimeZone); {
		case errors.Is(err, errNoZone), errors.Is(err, errTooLarge):
			return Result{}, err
		case err != nil:
			result.LeftOut = append(result.LeftOut, err.Error())
		}
	}
	return result, nil
}

// gather returns each job's settings by relaxed key, and the names of the other
// sections under elasticjob.
func gather(settings document) (map[string]map[string]setting, []string) {
	jobs, sections := map[string]map[string]setting{}, map[string]bool{}
	for _, s := range settings {
		if match := jobKey.FindStringSubmatch(s.key); match != nil {
			name, key := match[1]+match[2], match[3]
			if jobs[name] == nil {
				jobs[name] = map[string]setting{}
			}
			jobs[name][relax(key)] = setting{key, s.value}
		} else if rest, ours := strings.CutPrefix(relax(s.key), "elasticjob."); ours {
			section, _, _ := strings.Cut(rest, ".")
			sections[section] = true
		}
	}
	return jobs, slices.Sorted(maps.Keys(sections))
}

func sectionNote(section string) string {
	if section == "regcenter" {
		return "elasticjob.regCenter is not carried over: Rota's nodes coordinate through etcd, at the endpoints and namespace that you give it"
	}
	return fmt.Sprintf("%q is not carried over", "elasticjob."+section)
}
