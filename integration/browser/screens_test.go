package browser

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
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

func TestInABrowser(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	for name, test := range map[string]func(*testing.T, context.Context){
		"rerun a failed shard": rerunAFailedShard, "watch a failover": watchAFailover, "schedule and cancel a task": scheduleAndCancel,
		"override a schedule": overrideASchedule, "sign in and lose the link": signInAndLoseTheLink,
		"close open windows": closeOpenWindows, "busy tour": busyTour, "empty tour": emptyTour,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, browser)
		})
	}
}

func rerunAFailedShard(t *testing.T, browser context.Context) {
	const complaint = "<b>ledger</b> is locked\n<script>document.title='x'</script>"
	var fixed atomic.Bool
	s := serve(t, rotatest.Start(t, 2, declare(func(_ context.Context, run job.Run) error {
		if run.Job == markup && run.Shard == 2 && !fixed.Load() {
			return errors.New(complaint)
		}
		return nil
	}, job.Spec{Name: markup, Schedule: "0 2 * * *", Shards: 4, Param: markup}, job.Spec{Name: "report", After: []string{markup}})))
	fire := s.AdvanceToFire(markup)
	s.WaitEnded(4, rotatest.Job(markup))

	p := open(browser, s, console.Operator)
	p.see(`[aria-label="Needs attention"] li`, "4 shards: 1 failed")
	p.press(`[aria-label="Needs attention"] a`, markup)
	p.see(`[aria-label=Why] li:has(.tone-bad)`, "shard 2")
	p.see(`[aria-label=Why] li:has(.tone-bad)`, "<b>ledger</b> is locked")
	p.see(`[aria-label=Errors] pre`, complaint)
	assert.Zero(t, evaluate[int](p, `document.querySelectorAll('main :is(img, b, script)').length`))

	p.press(".vertex", "report")
	p.see(".vertex", "waits: shard 2 failed")
	p.see(".offers button", "Rerun shard 2 of "+markup)
	p.press(".vertex", markup)

	fixed.Store(true)
	p.see("h1", markup)
	p.press(`[aria-label=Why] button`, "Rerun")
	p.confirm()
	p.see(".heading .badge", "ok")
	p.see(`[aria-label=Errors] .badge`, "fixed by a rerun")
	p.seeNo(`[aria-label=Why] .tone-bad`, "")
	again := s.WaitEnded(5, rotatest.Job(markup))[4]
	assert.Equal(t, []any{job.Rerun, 2, true}, []any{again.Cause, again.Shard, again.ScheduledAt.Equal(fire)})
	s.WaitEnded(1, rotatest.Job("report"))
	p.do(chromedp.KeyEvent("go"))
	p.see("main", "Nothing needs attention")
	assert.Equal(t, []string{"on-call: rerun"}, s.auditTrail())
}

func watchAFailover(t *testing.T, browser context.Context) {
	s := serve(t, rotatest.Start(t, 3, func(n *rota.Node) error {
		return n.Register(job.Spec{Name: "settle", Schedule: "@daily", Shards: 6}, succeed)
	}))
	victim := s.Leader()
	cells := func(filter string) string { return script("document.querySelectorAll(%s).length", ".map .cell"+filter) }
	onVictim := fmt.Sprintf("[data-node=%q]", victim.ID)

	p := open(browser, s, console.Viewer)
	p.press("nav a", "Shard map")
	p.await(cells(onVictim) + " === 2")
	assert.Zero(t, evaluate[int](p, cells(".moved")))

	victim.Crash()
	p.see(".lane.gone", victim.ID)
	p.await(cells(`.moved:not([data-node="No node"])`) + " === 2 && " + cells(onVictim) + " === 0")
	p.see(`[aria-label=Moves]`, victim.ID+" left")
	p.see(`[aria-label=Moves]`, "moved from "+victim.ID)
	for shard := range 6 {
		p.see(fmt.Sprintf(".map .cell[data-node=%q]", s.Owner("settle", shard).ID), fmt.Sprintf("settle, shard %d", shard))
	}
}

func scheduleAndCancel(t *testing.T, browser context.Context) {
	s := serve(t, rotatest.Start(t, 1, declare(succeed)))
	p := open(browser, s, console.Operator)
	p.press("nav a", "Queues")
	p.press("main a", "timeouts")
	p.see(".empty", "No tasks")

	p.press("button", "New task")
	p.fill("id", markup)
	p.fill("at", "2099-05-06T15:00")
	p.fill("param", "<i>42</i>")
	p.confirm()
	p.see("tbody tr", "2099-05-06 15:00:00 UTC+08:00")
	task, err := s.Client.GetTask(t.Context(), "timeouts", markup)
	require.NoError(t, err)
	assert.Equal(t, job.Task{ID: markup, At: time.Date(2099, 5, 6, 7, 0, 0, 0, time.UTC), Param: "<i>42</i>"}, task.Task)

	p.press(".tools button", "UTC+08:00")
	p.see("tbody tr", "2099-05-06 07:00:00 UTC")
	p.press("tbody button", "Reschedule")
	p.fill("at", "2099-06-01T01:02:03")
	p.confirm()
	p.see("tbody tr", "2099-06-01 01:02:03 UTC")
	p.see("tbody code", "<i>42</i>")

	p.press("tbody button", "Cancel")
	p.confirm()
	p.see(".empty", "No tasks")
	_, err = s.Client.GetTask(t.Context(), "timeouts", markup)
	assert.ErrorIs(t, err, rota.ErrNotFound)
	assert.Equal(t, []string{"on-call: cancel task", "on-call: reschedule task", "on-call: put task"}, s.auditTrail())
}

func overrideASchedule(t *testing.T, browser context.Context) {
	s := serve(t, rotatest.Start(t, 1, declare(succeed,
		job.Spec{Name: "settle", Schedule: "0 2 * * *", Shards: 4, Param: "a\r\nb"}, job.Spec{Name: "other", Schedule: "@manual"})))
	p := open(browser, s, console.Operator)
	p.visit("jobs")
	// The driver types a key's character even when the page has taken the key.
	p.do(chromedp.KeyEvent("/\bSETT"))
	p.seeNo("tbody", "other")
	p.do(chromedp.KeyEvent("\r\r"))

	p.press("button", "Override")
	p.fill("schedule", "61 * * * *")
	p.see(".preview .problem", "61")
	p.fill("schedule", "30 9 * * *")
	p.fill("timeZone", "Asia/Tokyo")
	p.see(".preview li", "09:30:00 UTC+09:00")
	p.confirm()
	p.see("[aria-label=Settings] tr", "The code says 0 2 * * *")

	p.press(".heading button", "Pause")
	p.fill("shards", "3-1")
	p.press("dialog [type=submit]", "")
	p.see("dialog .problem", "is not a number, or a range")
	p.fill("shards", " 0 - 1, 3 ")
	p.confirm()
	p.see(".chips a", "paused3")
	status, err := s.Client.Job(t.Context(), "settle")
	require.NoError(t, err)
	assert.Equal(t, []string{"schedule", "timeZone"}, status.Overridden)
	assert.False(t, status.Shards[2].Paused)

	p.press("button", "Restore")
	p.confirm()
	p.seeNo("[aria-label=Settings]", "The code says")

	assert.Empty(t, evaluate[string](p, `import('./lib/format.js').then(({ parseShards, ranges }) => {
		for (let bits = 1; bits < 1024; bits++) {
			const shards = [...Array(10).keys()].filter((shard) => bits >> shard & 1);
			if (String(parseShards(ranges(shards))) !== String(shards)) return ranges(shards);
		}
		// Whatever is typed, only a blank means all shards.
		for (let n = 0; n < 6 ** 5; n++) {
			const text = [...n.toString(6)].map((digit) => '09-, x'[digit]).join('');
			try { if (text.trim() && !parseShards(text).length) return text; } catch (e) { if (e.name !== 'Error') return text; }
		}
		return '';
	})`))
}

func signInAndLoseTheLink(t *testing.T, browser context.Context) {
	s := serve(t, rotatest.Start(t, 1, declare(succeed, job.Spec{Name: "settle", Schedule: "@daily"})))
	p := open(browser, s, "")
	p.do(chromedp.Navigate(p.base + "#/job?name=settle"))
	p.fill("token", "not-the-token-at-all")
	p.press("button", "Sign in")
	p.see(".problem", "not accepted")
	p.fill("token", tokenOf(console.Viewer))
	p.press("button", "Sign in")
	p.see("h1", "settle")
	p.see(".tools", "viewer")
	assert.Zero(t, evaluate[int](p, `document.querySelectorAll('main button').length`), "a viewer is offered no action")

	s.link.Cut(true)
	p.see(".banner", "etcd is unreachable")
	p.see("main.stale h1", "settle")
	p.shoot("outage")
	s.link.Cut(false)
	p.seeNo(".banner", "")

	s.http.Close()
	p.see(".banner", "The console's server is unreachable")
	p.see(".pulse", "Not live")
}

func closeOpenWindows(t *testing.T, browser context.Context) {
	const card = `[aria-label="Open windows"]`
	s := serve(t, rotatest.Start(t, 1, declare(func(_ context.Context, run job.Run) error {
		if run.Cause == job.Rerun {
			return nil
		}
		return errors.New("the ledger is locked")
	}, job.Spec{Name: "settle", Schedule: "0 0 1 1 *", Shards: 3})))
	for year := 1; year <= 2; year++ {
		s.AdvanceToFire("settle")
		s.WaitEnded(3 * year)
	}
	p := open(browser, s, console.Operator)
	p.visit("job?name=settle")
	p.see("[aria-label=Health]", "6 windows are open")
	p.shoot("open-windows")

	p.press(card+" tbody button", "Dismiss")
	p.see("dialog h2", "Dismiss 2 open windows")
	p.fill("reason", "by hand")
	p.confirm()
	p.seeNo(card+" tbody", "shard 0")
	p.press(card+" tbody button", "Rerun")
	p.confirm()
	p.seeNo(card+" tbody", "shard 1")
	p.press(card+" button", "Rerun all")
	p.confirm()
	p.see(".heading .badge", "ok")
	p.seeNo(card, "")
	assert.Len(t, s.Runs(), 10)
}
