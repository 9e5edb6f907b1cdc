package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

// chatRobot is a webhook that, like DingTalk's, refuses so many posts with a 200.
type chatRobot struct {
	url string

	mu       sync.Mutex
	refusals int
	posts    string
}

func startChatRobot(t *testing.T, refusals int) *chatRobot {
	robot := &chatRobot{refusals: refusals}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		robot.mu.Lock()
		defer robot.mu.Unlock()
		robot.refusals--
		if robot.refusals >= 0 {
			_, _ = io.WriteString(w, `{"errcode": 130101, "errmsg": "too fast for `+r.URL.RawQuery+`"}`)
			return
		}
		robot.posts += string(body)
		_, _ = io.WriteString(w, `{"errcode": 0, "code": 0}`)
	}))
	t.Cleanup(server.Close)
	robot.url = server.URL + "/robot/send?access_token=SECRET"
	return robot
}

func (r *chatRobot) heard(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.posts, text)
}

func TestMonitorReportsWithEveryWorkerDown(t *testing.T) {
	t.Parallel()
	skipWithoutSignals(t)
	// The nodes' clocks are a day behind, so the monitor sees the next run as long overdue.
	cluster := rotatest.Options{Time: time.Now().Add(-24 * time.Hour)}.Start(t, 1, func(n *rota.Node) error {
		return n.Register(job.Spec{Name: "settle", Schedule: "@every 1h"}, func(context.Context, job.Run) error { return errors.New("tell @all") })
	})
	cluster.AdvanceToFire("settle")
	cluster.WaitEnded(1)
	cluster.Nodes()[0].Stop()

	robot := startChatRobot(t, 1)
	monitor := invoke(t, "monitor", "--endpoints", cluster.Endpoint, "--webhook", robot.url, "--format", "dingtalk",
		"--metrics", "127.0.0.1:0", "--interval", "50ms", "--gap", "50ms")
	metrics := monitor.await(`Metrics are at (\S+)`)[1]
	monitor.await(`FAILED settle`)
	cluster.WaitUntil("both alerts arrive", func() bool { return robot.heard("OVERDUE settle") && robot.heard("tell ＠all") })
	cluster.WaitUntil("the metrics agree", func() bool {
		response, err := http.Get(metrics)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		page, _ := io.ReadAll(response.Body)
		return strings.Contains(string(page), `rota_job_overdue_shards{rota_job="settle",rota_namespace="default"} 1`)
	})

	require.NoError(t, monitor.cmd.Process.Signal(os.Interrupt))
	require.Zero(t, monitor.wait(), monitor.stderr.String())
	require.Contains(t, monitor.stderr.String(), "errcode 130101")
	require.NotContains(t, monitor.seen.String()+monitor.stderr.String(), "SECRET")
}

func TestMonitorAlertsIfItCannotStart(t *testing.T) {
	t.Parallel()
	free, err := etcdtest.FreeAddresses(1)
	require.NoError(t, err)
	robot := startChatRobot(t, 0)
	invoke(t, "monitor", "--endpoints", free[0], "--dial-timeout=50ms", "--unreachable=1ms", "--webhook", robot.url).
		requireRefusal("cannot reach etcd")
	require.True(t, robot.heard("ETCD UNREACHABLE"))
}

func TestMonitorTriesATemplateWithTheURLFromTheEnvironment(t *testing.T) {
	robot, file := startChatRobot(t, 0), filepath.Join(t.TempDir(), "body.tmpl")
	t.Setenv("ROTA_WEBHOOK", robot.url)
	require.NoError(t, os.WriteFile(file, []byte(`{"title": {{json .Namespace}}}`), 0o600))
	require.Zero(t, invoke(t, "monitor", "--test", "--template", file, "--namespace", "shop").wait())
	require.True(t, robot.heard(`{"title": "shop"}`))
}

func TestMonitorSignsWithTheSecretFromTheEnvironment(t *testing.T) {
	robot := startChatRobot(t, 0)
	t.Setenv("ROTA_WEBHOOK_SECRET", "SECRET")
	require.Zero(t, invoke(t, "monitor", "--test", "--webhook", robot.url, "--format", "feishu").wait())
	require.True(t, robot.heard(`"msg_type":"text","sign":"`))
}

func TestMonitorRefusesBadFlags(t *testing.T) {
	t.Parallel()
	robot := startChatRobot(t, 0)
	for reason, args := range map[string][]string{
		"takes no arguments": {robot.url},
		"no webhook":         {"--format=slack"},
		"must be positive":   {"--interval=0"},
		"well-formed":        {"--webhook=SECRET"},
		"are signed":         {"--webhook", robot.url, "--webhook-secret=SECRET"},
		"missing.tmpl":       {"--webhook", robot.url, "--template=missing.tmpl"},
	} {
		monitor := invoke(t, append([]string{"monitor"}, args...)...)
		require.Equal(t, exitUsage, monitor.wait())
		require.Contains(t, monitor.stderr.String(), reason)
		require.NotContains(t, monitor.stderr.String(), "SECRET")
	}
}
