package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/status"
)

// Check is one result of Doctor.
type Check struct {
	// Name says what was checked, and Text what was found.
	Name  string `json:"name"`
	Level Level  `json:"level"`
	Text  string `json:"text"`
	// Advice says what to do about a warning or a problem.
	Advice string `json:"advice,omitempty"`
}

// Level says how much a check matters.
type Level string

// The levels of a check.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// Cluster is all that Doctor needs.
type Cluster struct {
	Now     time.Time
	Members []Member
	Space   Space
	// MigratingTo is the storage format that Standbys new nodes wait for, or 0 if the namespace is in it.
	MigratingTo, Standbys int
	// Nodes holds the NodeID of each live node, and Reports the answer of each that gave one, by lease.
	Nodes   map[string]string
	Reports map[string]Report
	// WriteErr is set if the write that asks the nodes for reports failed.
	WriteErr     error
	Jobs         []status.JobStatus
	Declarations map[string]Declarations
}

// Report is what a node says of itself.
type Report struct {
	// Skew is the least by which its clock can be ahead of this machine's, or behind if negative.
	Skew               time.Duration
	Problems, Warnings []string
}

// Doctor checks etcd, the nodes and the jobs, in that order.
func Doctor(c *Cluster) []Check {
	return slices.Concat(checkMembers(c.Members), c.Space.checks(c.Now), c.checkMigration(), c.checkNodes(), c.checkJobs())
}

// check returns an OK check with the text ok if there are no complaints.
func check(name string, level Level, complaints []string, ok, advice string) Check {
	if len(complaints) == 0 {
		return Check{name, OK, ok, ""}
	}
	return Check{name, level, firstFew(complaints, 10, "\n"), advice}
}

// firstFew sorts items, and joins no more than the first few.
func firstFew(items []string, few int, separator string) string {
	items = slices.Sorted(slices.Values(items))
	if len(items) > few {
		items = append(items[:few], fmt.Sprintf("and %d more", len(items)-few))
	}
	return strings.Join(items, separator)
}

func (c *Cluster) checkMigration() []Check {
	if c.MigratingTo == 0 {
		return nil
	}
	return []Check{{"format", Warning,
		fmt.Sprintf("the namespace has not been migrated to storage format %d; older nodes running: %d; new nodes waiting as standbys: %d",
			c.MigratingTo, len(c.Nodes), c.Standbys),
		"Finish the deploy. New nodes take no work, and some actions are refused, until the last older node has stopped."}}
}

func (c *Cluster) checkNodes() []Check {
	if c.WriteErr != nil {
		return []Check{{"rights", Problem, "this user can read the namespace but could not write to it: " + c.WriteErr.Error(),
			"Nodes and operators need readwrite on the namespace's prefix. Clocks and nodes' health were not checked."}}
	}
	var problems, warnings, skewed []string
	if len(c.Nodes) == 0 {
		problems = []string{"no node is running"}
	}
	for lease, name := range c.Nodes {
		report, answered := c.Reports[lease]
		if !answered {
			problems = append(problems, name+" is registered but does not answer; it may have just died")
		}
		if report.Skew.Abs() > failover.SkewWarning {
			skewed = append(skewed, fmt.Sprintf("the clock of %s differs from this machine's by %v", name, report.Skew.Round(100*time.Millisecond)))
		}
		for _, text := range report.Problems {
			problems = append(problems, name+": "+text)
		}
		for _, text := range report.Warnings {
			warnings = append(warnings, name+": "+text)
		}
	}
	return []Check{
		{Name: "rights", Level: OK, Text: "this user can read and write the namespace"},
		check("nodes", Problem, problems, fmt.Sprintf("%d running, and all answer", len(c.Nodes)), "See those nodes' logs."),
		check("warnings", Warning, warnings, "no node has a warning", ""),
		check("clocks", Warning, skewed, fmt.Sprintf("within %v of this machine's", failover.SkewWarning),
			"Check NTP on those nodes. If all differ by the same amount, check it on this machine."),
	}
}

// checkJobs lists each reason that calls for an alert, under the check for its health.
func (c *Cluster) checkJobs() []Check {
	var invalid, blocked, failed, undeclared, disputed []string
	counts := map[status.Health]int{}
	for i := range c.Jobs {
		j := &c.Jobs[i]
		name := fmt.Sprintf("%q", j.Spec.Name)
		counts[j.Health]++
		for _, r := range j.Reasons {
			subject := name
			if len(r.Shards) > 0 {
				subject += " " + names.Shards(r.Shards)
			}
			switch line := fmt.Sprintf("%s: %s: %s", subject, r.Health, r.Text); {
			case !r.Alert:
			case r.Health == status.Invalid:
				invalid = append(invalid, line)
			case r.Health == status.Failed, r.Kind == status.KindUpstreamFailed:
				failed = append(failed, line)
			default:
				blocked = append(blocked, line)
			}
		}
		if specs := c.Declarations[j.Spec.Name]; len(specs) == 0 && len(c.Nodes) > 0 {
			undeclared = append(undeclared, "no live node declares "+name)
		} else if len(specs) > 1 {
			disputed = append(disputed, name+": "+disagreement(specs, c.Nodes))
		}
	}
	valid, separator := fmt.Sprintf("%d, and all are valid", len(c.Jobs)), ": "
	for _, health := range status.Healths {
		if counts[health] > 0 {
			valid += fmt.Sprintf("%s%d %s", separator, counts[health], health)
			separator = ", "
		}
	}
	return []Check{
		check("jobs", Problem, invalid, valid, "`rota why JOB` says what to do."),
		check("shards", Problem, blocked, "nothing is overdue, blocked, stuck or parked", "`rota why JOB` says what to do."),
		check("runs", Warning, failed, "no window is open, and no task has failed",
			"`rota why JOB` says what failed. `rota rerun JOB --failed` reruns the open windows, and `rota dismiss JOB` closes them without a run."),
		check("declarations", Warning, undeclared, "no job has been left behind", "If the job is no longer needed, remove it with `rota delete JOB`."),
		check("replicas", Warning, disputed, "they agree on every spec", "That is normal during a deploy. The stored spec stays in force until they agree."),
	}
}

// disagreement says which fields differ, and which nodes are on each side.
func disagreement(d Declarations, nodes map[string]string) string {
	var sides, fields []string
	var specs []jobstate.RawSpec
	for text, leases := range d {
		var ids []string
		for _, lease := range leases {
			ids = append(ids, cmp.Or(nodes[lease], lease))
		}
		var spec jobstate.RawSpec
		_ = json.Unmarshal([]byte(text), &spec) // A corrupt one differs in every field.
		sides, specs = append(sides, firstFew(ids, 5, ", ")), append(specs, spec)
	}
	for _, spec := range specs {
		for field, value := range spec {
			if slices.ContainsFunc(specs, func(other jobstate.RawSpec) bool { return string(other[field]) != string(value) }) {
				fields = append(fields, field)
			}
		}
	}
	slices.Sort(sides)
	slices.Sort(fields)
	return fmt.Sprintf("nodes disagree on %s: %s", strings.Join(slices.Compact(fields), ", "), strings.Join(sides, " against "))
}

// Member is what one etcd endpoint says of itself.
type Member struct {
	Endpoint, Version string
	Alarms            []string
	Err               error
}

// firstSafePatch holds, for each minor version of etcd 3 with lease bugs, the first patch without them.
var firstSafePatch = map[int]int{4: 38, 5: 23, 6: 5}

func checkMembers(members []Member) []Check {
	var unwell, old, versions []string
	for _, m := range members {
		if m.Err != nil {
			unwell = append(unwell, fmt.Sprintf("%s does not report its status: %v", m.Endpoint, m.Err))
			continue
		}
		for _, alarm := range m.Alarms {
			unwell = append(unwell, m.Endpoint+": "+strings.TrimSpace(alarm))
		}
		versions = append(versions, m.Version)
		var major, minor, patch int
		_, _ = fmt.Sscanf(m.Version, "%d.%d.%d", &major, &minor, &patch) // An unreadable version counts as old.
		if major < 3 || major == 3 && (minor < 4 || patch < firstSafePatch[minor]) {
			old = append(old, fmt.Sprintf("%s runs %s, which has known lease bugs", m.Endpoint, m.Version))
		}
	}
	slices.Sort(versions)
	return []Check{
		check("etcd", Warning, unwell, fmt.Sprintf("%d of %d endpoints answer, with no alarm", len(members), len(members)),
			"Some versions of etcd report their status only to root. After a NOSPACE alarm: compact, defragment, and run `etcdctl alarm disarm`."),
		check("etcd version", Warning, old, strings.Join(slices.Compact(versions), ", "), "Upgrade to 3.4.38, 3.5.23, 3.6.5 or later."),
	}
}

// Space is how full etcd is.
type Space struct {
	// Err is set if etcd's size could not be read.
	Err   error
	Usage quota.Usage
	// Growth is in bytes a second.
	Growth float64
	// Compactions counts those by this namespace, and Early those that kept under five minutes of history.
	Compactions, Early int
	Last               quota.Compaction
	LastAt             time.Time
}

func (s *Space) checks(now time.Time) []Check {
	if s.Err != nil {
		return []Check{{Name: "etcd space", Level: Warning, Text: "etcd does not report its size: " + s.Err.Error()}}
	}
	return []Check{s.checkUsage(), s.checkCompactions(now)}
}

func (s *Space) checkUsage() Check {
	u := s.Usage
	c := Check{Name: "etcd space", Level: OK, Text: fmt.Sprintf("%d of %d MiB in use, %d MiB on disk", u.InUse>>20, u.Quota>>20, u.Size>>20)}
	if u.Estimated {
		c.Text = fmt.Sprintf("about %d of %d MiB in use; etcd reports its size only to root, so this assumes that other applications use a quarter", u.InUse>>20, u.Quota>>20)
	}
	if u.Reserved >= 1<<20 {
		c.Text += fmt.Sprintf("; %d MiB are reserved for tasks", u.Reserved>>20)
	}
	if u.Assumed {
		c.Text += "; the quota is assumed, so set Config.EtcdQuota or the agent's --etcd-quota"
	}
	switch {
	case u.Compacting:
		c.Text += "; it is being compacted"
	case u.Committed() > u.Limit(quota.Tasks)-u.Step():
		c.Level, c.Advice = Problem, "Only small writes are accepted. Delete failed tasks, compact and defragment etcd, or raise its quota."
	case u.Fragmented():
		c.Level, c.Advice = Warning, "The database file has nearly reached the quota, so fewer tasks are accepted. Defragment etcd."
	case u.Committed() > u.Quota*5/8:
		c.Level, c.Advice = Warning, "Tasks are refused once etcd is three quarters full. Raise the quota or, if the leader may not compact, turn on etcd's auto-compaction."
	}
	if s.Growth > 0 {
		c.Text += fmt.Sprintf("; growing by %.0f MiB an hour until it is compacted", s.Growth*3600/(1<<20))
	}
	return c
}

func (s *Space) checkCompactions(now time.Time) Check {
	c := Check{Name: "compaction", Level: OK, Text: "this namespace has not compacted etcd"}
	if s.Compactions == 0 {
		return c
	}
	c.Text = fmt.Sprintf("%d by this namespace, of which %d kept under five minutes of history; the last, at %s, went to revision %d and kept %v",
		s.Compactions, s.Early, names.Time(s.LastAt), s.Last.Revision, s.Last.Kept.Round(time.Second))
	if s.Last.Early() && now.Sub(s.LastAt) < 24*time.Hour {
		c.Level, c.Advice = Warning, "Five minutes of Rota's writes do not fit, and other applications lose their recent history. Raise etcd's quota."
	}
	return c
}
