package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

const everyField = `
jobs:
  - name: pay
    description: 结算
    schedule: "0 0 2 * * ?"
    timeZone: Asia/Shanghai
    start: 2027-01-01 00:00:00Z
    end: "2099-01-01T00:00:00Z"
    exclude: [2027-10-01]
    jitter: 30s # spread
    paused: true
    shards: 7
    shardParams: [007, 1.10, NO, True, 0x1F, 1_000, "null"]
    param: 12345678901234567890123
    catchUp: All
    maxLateness: 1h30m
    cancelOverrun: yes
    timeout: '5m'
    retries: 010
    backoff: {min: 2s, max: 1m}
    maxPerNode: 2
    strategy: odevity
    selector: {zone: 01}
    command: [./settle.sh, 1e3]
    dir: scripts
    env: {DEBUG: TRUE, 1: one}
  - name: call
    after: [pay]
    atMostOnce: true
    supersede: true
    elasticJobContext: true
    http: {url: "http://127.0.0.1/x", method: put, headers: {A: b}, body: ""}
`

func TestLoadReadsEveryFieldAsTyped(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jobs.yaml")
	require.NoError(t, os.WriteFile(path, []byte(everyField), 0o600))
	jobs, err := Load(path)
	require.NoError(t, err)
	require.Equal(t, []Job{{
		Spec: job.Spec{
			Name: "pay", Description: "结算", Schedule: "0 0 2 * * ?", TimeZone: "Asia/Shanghai",
			Start: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), End: time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC),
			Exclude: []string{"2027-10-01"}, Jitter: 30 * time.Second, Paused: true, Shards: 7,
			ShardParams: []string{"007", "1.10", "NO", "True", "0x1F", "1_000", "null"}, Param: "12345678901234567890123",
			CatchUp: job.CatchUpAll, MaxLateness: 90 * time.Minute, CancelOverrun: true, Timeout: 5 * time.Minute, Retries: 10,
			Backoff: job.Backoff{Min: 2 * time.Second, Max: time.Minute}, MaxPerNode: 2, Strategy: "odevity",
			Selector: map[string]string{"zone": "01"},
		},
		Command: []string{"./settle.sh", "1e3"}, Dir: filepath.Join(filepath.Dir(path), "scripts"),
		Env: map[string]string{"DEBUG": "TRUE", "1": "one"},
	}, {
		Spec:              job.Spec{Name: "call", After: []string{"pay"}, AtMostOnce: true, Supersede: true},
		ElasticJobContext: true,
		HTTP:              &Request{URL: "http://127.0.0.1/x", Method: "put", Headers: map[string]string{"A": "b"}, Body: new("")},
	}}, jobs)
}

const withAnchors = `
x-usual: &usual {schedule: "@daily", retries: 3, timeout: &long 1h, command: [a]}
jobs:
  - {<<: *usual, name: a, retries: 4, jitter: *long}
  - retries: 5
    <<: *usual
    name: b
---
jobs:
  - {name: c, schedule: "@daily", broadcast: true, command: [c]}
`

func TestParseMergesAnchorsAndDocuments(t *testing.T) {
	jobs, err := Parse(withAnchors)
	require.NoError(t, err)
	require.Len(t, jobs, 3)
	require.True(t, jobs[2].Broadcast)
	require.Equal(t, []int{4, 5, 0}, []int{jobs[0].Retries, jobs[1].Retries, jobs[2].Retries})
	require.Equal(t, []time.Duration{time.Hour, time.Hour}, []time.Duration{jobs[0].Jitter, jobs[1].Timeout})
}

func TestParseNamesTheCauseAndTheLine(t *testing.T) {
	const start = "jobs:\n  - name: pay\n    schedule: '@daily'\n    "
	const valid = start + "command: [a]\n    "
	for text, reason := range map[string]string{
		"":                                  "has no jobs",
		"job: []":                           `line 1: unknown field "job"`,
		"jobs:\n  - schedule: */5 * * * *":  "put quotes around",
		"jobs:\n  - schedule: @daily":       "put quotes around",
		"jobs:\n  - command: [a]":           "line 2: job: Name: must not be empty",
		valid + "retrys: 3":                 `line 5: unknown field "retrys"`,
		valid + "retries:\u00a03":           "line 5: has a no-break",
		valid + "shards: [3]":               "is not a whole number",
		"jobs: ! a":                         "line 1: ! starts a YAML tag",
		valid + "7: 3":                      `line 5: unknown field "7"`,
		valid + "backoff: {minimum: 1s}":    `line 5: unknown field "minimum"`,
		valid + "name: again":               `line 5: mapping key "name" already defined`,
		valid + "timeout: 30":               `line 2: "30" is not a duration`,
		valid + "shards: 2.5":               `"2.5" is not a whole number`,
		valid + "paused: maybe":             `"maybe" is not true or false`,
		valid + "end: 2027-12-24":           `"2027-12-24" is not a time with its offset`,
		valid + "shardParams: [a, ~]":       "line 5: a list item is empty",
		valid + "catchUp: some":             `line 2: job "pay": CatchUp`,
		valid + "strategy: mine":            `strategy: "mine"`,
		valid + "env: {A=B: c}":             `env: "A=B"`,
		valid + "http: {url: 'http://h'}":   "not both",
		valid + "\n" + valid[6:]:            `line 6: job "pay" is already on line 2`,
		start:                               "needs either command or http",
		start + "command: ./a b":            "line 4: string was used where sequence is expected",
		start + "command: ['']":             "name is empty",
		start + "http: {uri: 'http://h'}":   `line 4: unknown field "uri"`,
		start + "http: {url: 'h:80/x'}":     "must start with http://",
		start + "http: {url: 'http://h/%'}": "invalid URL escape",

		start + "http: {url: 'http://h', method: PSOT}":        `"PSOT" is not one of`,
		start + `http: {url: 'http://h', headers: {A: "\nB"}}`: "control character",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, reason, text)
	}
}

func TestParseWorkGrowsWithTheFile(t *testing.T) {
	allocated := func(jobs int) uint64 {
		text := []byte("jobs:\n")
		for i := range jobs {
			text = fmt.Appendf(text, "  - {name: j%d, schedule: '@daily', timeout: 30s, command: [a]}\n", i)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Parse(string(text))
		runtime.ReadMemStats(&after)
		require.NoError(t, err)
		return after.TotalAlloc - before.TotalAlloc
	}
	require.Less(t, allocated(400), 15*allocated(40))
}

func TestFieldsCoverTheWholeRun(t *testing.T) {
	require.Len(t, fields(job.Run{}), reflect.TypeFor[job.Run]().NumField())
}

func FuzzParse(f *testing.F) {
	f.Add(everyField)
	f.Add(withAnchors)
	f.Add(`jobs: [{name: a, schedule: "@daily", secrets: [A], http: {url: "${A}/${A}", body: "${A}"}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		jobs, err := Parse(text)
		require.Equal(t, err == nil, len(jobs) > 0)
		for _, j := range jobs {
			require.NoError(t, j.Validate())
		}
		if err := fillSecrets(jobs, func(string) string { return "http://h:\x01%hidden" }); err != nil {
			require.NotContains(t, err.Error(), `\x01%hidden`)
		}
	})
}
