package browser

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/console"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

var scale = flag.Int("scale", 0, "time the console on so many jobs, a job of as many shards, and 100 times as many tasks")

// TestScale times each request and screen twice: cold, which reads etcd, and shared.
func TestScale(t *testing.T) {
	if *scale == 0 {
		t.Skip("needs -scale, such as 10000")
	}
	s := serve(t, loadCluster(t, *scale))
	// Any action of an operator, even a refused one, makes the console read etcd again.
	forget := func() { s.call(http.StatusNotFound, http.MethodPost, "/job/resume?name=no-such-job", "") }
	t.Logf("%-44s %9s %9s %9s", "request", "cold", "shared", "bytes")
	for _, path := range []string{
		"/status", "/overview", "/activity", "/map?columns=120", "/jobs?limit=50", "/jobs?q=job-1&limit=50", "/nodes", "/audit",
		"/job?name=job-1", "/job?name=wide&limit=50", "/job/why?name=wide", "/job/timeline?name=wide",
		"/queues", "/queue?name=timeouts", "/tasks?queue=timeouts&limit=50", "/tasks?queue=timeouts&prefix=order-77",
		"/tasks?queue=timeouts&state=failed",
	} {
		var body []byte
		ask := func() { body = s.call(http.StatusOK, http.MethodGet, path, "") }
		forget()
		cold, warm := timed(ask), timed(ask)
		t.Logf("%-44s %9v %9v %9d", path, cold, warm, len(body))
	}

	p := open(startBrowser(t), s, console.Operator)
	t.Logf("%-44s %9s %9s %9s", "screen", "usable", "whole", "shared")
	for _, screen := range []string{"overview", "map", "map?job=wide", "jobs", "job?name=job-1", "job?name=wide", "queues", "queue?name=timeouts", "nodes", "audit"} {
		p.visit("nowhere")
		forget()
		usable := timed(func() {
			p.await(script("(location.hash = %s) && document.querySelector('main :is(tbody tr, .tile, .cell)')", "#/"+screen))
		})
		whole := usable + timed(func() { p.visit(screen) })
		p.visit("nowhere")
		t.Logf("%-44s %9v %9v %9v", screen, usable, whole, timed(func() { p.visit(screen) }))
		p.shoot("scale-" + fileName(screen))
	}
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began).Round(100 * time.Microsecond)
}

func loadCluster(t *testing.T, n int) *rotatest.Cluster {
	specs := []job.Spec{{Name: "wide", Schedule: "@daily", Shards: n}}
	for i := range n {
		specs = append(specs, job.Spec{Name: fmt.Sprint("job-", i), Schedule: fmt.Sprintf("%d * * * *", i%60)})
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	failLastFive := func(_ context.Context, run job.Run) error {
		if run.Shard >= max(n-5, 1) {
			return errors.New("the ledger is locked")
		}
		return nil
	}
	cluster := rotatest.Options{Patience: 5 * time.Minute}.Start(t, 3, declare(failLastFive, specs...))
	// A few fires give the wide job a history.
	for range 3 {
		request, err := cluster.Client.Trigger(ctx, "wide", rota.Trigger{})
		require.NoError(t, err)
		cluster.WaitUntil("the wide job has run", func() bool {
			progress, err := cluster.Client.Progress(ctx, "wide", request.ID)
			return err == nil && progress.Done
		})
	}
	for batch := range 100 {
		tasks := make([]job.Task, n)
		for i := range tasks {
			tasks[i] = job.Task{ID: fmt.Sprint("order-", batch*n+i), At: cluster.Now().Add(24 * time.Hour)}
		}
		require.NoError(t, cluster.Client.PutTasks(ctx, "timeouts", tasks))
	}
	return cluster
}
