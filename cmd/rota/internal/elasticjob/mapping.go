package elasticjob

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/cmd/rota/internal/agent"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

// addTo adds the job and its notes, or nothing.
func (c *conversion) addTo(result *Result, zone string) error {
	class, kind := c.word("elasticJobClass"), c.word("elasticJobType")
	if (class == "") == (kind == "") {
		c.fail(errors.New("needs either elasticJobClass or elasticJobType, and not both"))
	}
	j := agent.Job{Spec: c.spec(zone)}
	switch strings.ToUpper(kind) {
	case "SCRIPT":
		j.Command, j.ElasticJobContext = c.command(), true
	case "HTTP":
		j.HTTP, j.Timeout, j.ElasticJobContext = c.request(), c.timeout(), true
	}
	validate := j.Spec.Validate
	if j.ElasticJobContext {
		validate = j.Validate
	}
	if err := cmp.Or(c.err, validate()); err != nil {
		return err
	}
	if j.ElasticJobContext {
		result.Agent = append(result.Agent, j)
	} else {
		c.note("write a Go handler in place of %q", class+kind)
		result.Classes = append(result.Classes, Class{j.Spec, class + kind})
	}
	c.noteUnread()
	result.Notes = append(result.Notes, c.notes...)
	return nil
}

func (c *conversion) spec(zone string) job.Spec {
	spec := job.Spec{
		Name:        c.name,
		Description: c.text("description"),
		Schedule:    "@manual",
		TimeZone:    cmp.Or(c.word("timeZone"), zone),
		Paused:      c.flag("disabled", false),
		Shards:      c.count("shardingTotalCount", 0),
		Param:       c.text("jobParameter"),
		AtMostOnce:  !c.flag("failover", false),
		Strategy:    c.strategy(),
	}
	if spec.Shards == 0 {
		c.fail(errors.New("shardingTotalCount is missing or 0"))
	}
	var err error
	spec.ShardParams, err = job.ParseShardParams(c.text("shardingItemParameters"))
	c.check("shardingItemParameters", err)
	misfireSet := c.unread["misfire"].value != ""
	if !c.flag("misfire", true) {
		spec.CatchUp = job.CatchUpNone
	}
	if cron := c.word("cron"); cron != "" {
		spec.Schedule = "quartz:" + cron
		if spec.TimeZone == "" {
			c.fail(errNoZone)
		}
		if !misfireSet {
			// ElasticJob's own default is true, but its Spring Boot starter's is false.
			c.note("misfire is not set, so missed scheduled times get one catch-up run; the Spring Boot starter skipped them, as catchUp none does")
		}
	}
	return spec
}

func (c *conversion) strategy() string {
	name := cmp.Or(c.word("jobShardingStrategyType"), sharding.AvgAllocation)
	if strategy, _ := sharding.Named(name); strategy == nil {
		c.note("the strategy %q is not carried over; shards are placed by Rota's default", name)
		return ""
	}
	return strings.ToUpper(name)
}

// ElasticJob splits a line with Commons Exec, which is not a shell: it knows spaces and both
// quotes, and takes backslashes, pipes and all else as text.
var (
	argument = regexp.MustCompile(`(?:[^ "']+|"[^"]*"|'[^']*')+`)
	quoted   = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

func (c *conversion) command() []string {
	const key = "props.script.command.line"
	line := c.required(key)
	if strings.ContainsAny(quoted.ReplaceAllString(line, ""), `"'`) {
		c.check(key, errors.New("a quote is not closed"))
	}
	words := argument.FindAllString(line, -1)
	for i, word := range words {
		words[i] = quoted.ReplaceAllString(word, "$1$2")
		switch {
		case i == 0 && strings.Contains(words[i], "/") && !path.IsAbs(words[i]):
			c.note("%q is looked for beside the agent's file; set dir if it is elsewhere", words[i])
		case i > 0 && strings.ContainsAny(words[i], ` "'`):
			c.note("argument %d is passed as it is; ElasticJob put quotes around it", i)
		}
	}
	return words
}

func (c *conversion) request() *agent.Request {
	request := &agent.Request{URL: c.required("props.http.uri"), Method: strings.ToUpper(c.required("props.http.method"))}
	contentType := c.word("props.http.content.type")
	// With another method ElasticJob sends no data, which is then noted as unread.
	if slices.Contains([]string{"POST", "PUT", "DELETE"}, request.Method) {
		if data := c.text("props.http.data"); data != "" {
			request.Body = &data
			// This is the default content type of Java's HttpURLConnection for a POST.
			if request.Method == "POST" {
				contentType = cmp.Or(contentType, "application/x-www-form-urlencoded")
			}
		}
	}
	if contentType != "" {
		request.Headers = map[string]string{"Content-Type": contentType}
	}
	return request
}

// timeout joins ElasticJob's two limits, of which 0 means none.
func (c *conversion) timeout() time.Duration {
	connect, read := c.count("props.http.connect.timeout.milliseconds", 3000), c.count("props.http.read.timeout.milliseconds", 5000)
	if read == 0 {
		return 0
	}
	timeout := (time.Duration(connect) + time.Duration(read)) * time.Millisecond
	c.note("the connect and read timeouts become one timeout of %v, and any status but 2xx fails the run", timeout)
	return timeout
}
