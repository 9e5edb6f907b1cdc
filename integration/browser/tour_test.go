package browser

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/console"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

var shots = flag.String("shots", "", "a folder for screenshots of every screen, wide and narrow, light and dark")

const laptop, phone = 1366, 390

func (p *page) resize(width int64) {
	p.do(chromedp.EmulateViewport(width, 800))
	evaluate[bool](p, `new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))`)
}

func (p *page) shoot(name string) {
	if *shots == "" {
		return
	}
	for size, width := range map[string]int64{"laptop": laptop, "phone": phone} {
		p.resize(width)
		time.Sleep(time.Second) // Cells slide to their new places.
		for _, scheme := range []string{"light", "dark"} {
			p.await(script("(document.documentElement.style.colorScheme = %s) && !document.getAnimations().length", scheme))
			capture := chromedp.FullScreenshot(100)
			if evaluate[bool](p, "document.querySelector('dialog').open") {
				capture = chromedp.CaptureScreenshot()
			}
			png, err := chromedp.Run(p.ctx, capture)
			require.NoError(p.t, err)
			require.NoError(p.t, os.WriteFile(filepath.Join(*shots, fmt.Sprintf("%s-%s-%s.png", name, size, scheme)), png, 0o644))
		}
	}
}

var fileName = strings.NewReplacer("?name=", "-", "?job=", "-").Replace

// tour checks that each screen says what it should, and fits a phone.
func (p *page) tour(prefix string, stops ...[2]string) {
	for _, stop := range stops {
		p.resize(phone)
		p.visit(stop[0])
		p.see("main", stop[1])
		assert.LessOrEqual(p.t, evaluate[int](p, "document.documentElement.scrollWidth"), phone, stop[0])
		assert.NotRegexp(p.t, `undefined|NaN|\[object|\bnull\b`, evaluate[string](p, "document.body.textContent"), stop[0])
		p.shoot(prefix + "-" + fileName(stop[0]))
	}
}

func emptyTour(t *testing.T, browser context.Context) {
	open(browser, serve(t, rotatest.Start(t, 0, nil)), console.Operator).tour("empty", [][2]string{
		{"overview", "No jobs in this namespace"}, {"map", "No shards"}, {"jobs", "No jobs yet"}, {"job?name=settle", "Not found"},
		{"queues", "No queues yet"}, {"queue?name=timeouts", "Not found"}, {"nodes", "No node is running"}, {"audit", "No actions yet"},
	}...)
}

// billing declares a service's jobs, some of them in trouble.
func billing(invoiceSchedule string) rotatest.Setup {
	handler := func(ctx context.Context, run job.Run) error {
		switch {
		case run.Job == "settle" && run.ShardParam == "Lima":
			return errors.New("post the ledger batch: connect to ledger-db:5432: connection refused")
		case run.Job == "sync-stock" && rand.IntN(25) == 0 && run.ScheduledAt.Second()%3 == 0:
			return errors.New("the warehouse answered 503")
		case run.TaskID == "order-1003":
			return errors.New("the order is locked by a refund")
		case run.Job == "reindex":
			<-ctx.Done()
			return ctx.Err()
		}
		return nil
	}
	cities := []string{"Berlin", "Cairo", "Lima", "Mumbai", "Seoul", "Sydney"}
	return declare(handler,
		job.Spec{Name: "settle", Description: "Settles each city's card payments", Schedule: "0 2 * * *", TimeZone: "Asia/Shanghai", ShardParams: cities},
		job.Spec{Name: "fetch-rates", Schedule: "0 2 * * *", TimeZone: "Asia/Shanghai", Timeout: time.Minute, Retries: 3},
		job.Spec{Name: "reconcile", Description: "Compares the ledger with the bank", After: []string{"settle", "fetch-rates"}, Shards: 3},
		job.Spec{Name: "mail-report", After: []string{"reconcile"}},
		job.Spec{Name: "drain-outbox", Schedule: "@every 1s", Shards: 8},
		job.Spec{Name: "sync-stock", Schedule: "@every 2s", Shards: 6},
		job.Spec{Name: "reindex", Schedule: "@manual", Shards: 4},
		job.Spec{Name: "invoice", Schedule: invoiceSchedule, Shards: 4},
		job.Spec{Name: "purge-logs", Schedule: "@weekly", Shards: 2, Paused: true},
		job.Spec{Name: "refresh-cache", Schedule: "@every 5s", Broadcast: true},
	)
}

func busyTour(t *testing.T, browser context.Context) {
	options := rotatest.Options{Namespace: "billing", Time: time.Date(2027, 3, 1, 17, 59, 0, 0, time.UTC)}
	s := serve(t, options.Start(t, 3, billing("0 6 1 * *")))
	s.AdvanceToFire("settle")
	s.AddWith(billing("0 7 1 * *"), func(c *rota.Config) { c.Labels = map[string]string{"track": "canary"} })
	s.WaitEnded(6, rotatest.Job("settle"))
	s.call(http.StatusOK, http.MethodPost, "/job/override?name=sync-stock", `{"schedule": "@every 3s"}`)
	s.call(http.StatusOK, http.MethodPost, "/job/trigger?name=reindex", `{"param": "full"}`)
	tasks := []job.Task{{ID: "order-1003"}, {ID: "weekly-digest", Schedule: "0 9 * * MON"}}
	for i := range 5 {
		tasks = append(tasks, job.Task{ID: fmt.Sprint("order-", 1010+i), At: s.Now().Add(time.Hour), Param: `{"cents": 4200}`})
	}
	require.NoError(t, s.Client.PutTasks(t.Context(), "timeouts", tasks))

	p := open(browser, s, console.Operator)
	p.see("main", "nodes disagree")
	if *shots != "" {
		time.Sleep(time.Minute) // The charts fill.
		s.Nodes()[1].Crash()
	}
	p.tour("busy", [][2]string{
		{"map", "drain-outbox"}, {"overview", "1 task out of retries"}, {"jobs", "after settle, fetch-rates"},
		{"job?name=settle", "connection refused"}, {"job?name=reconcile", "waits: shard 2 failed"},
		{"job?name=sync-stock", "The code says @every 2s"}, {"job?name=reindex", "Waiting requests"}, {"job?name=refresh-cache", "node-4"},
		{"queues", "timeouts"}, {"queue?name=timeouts", "locked by a refund"}, {"nodes", "track=canary"}, {"audit", "on-call"},
	}...)
	p.visit("job?name=settle")
	p.press("button", "Override")
	p.see(".preview li", "02:00:00 UTC+08:00")
	p.shoot("busy-override")
}
