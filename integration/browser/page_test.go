package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/console"
)

const waitLimit = time.Minute

// startBrowser returns the context of a headless Chromium that lasts as long as the test.
func startBrowser(t *testing.T) context.Context {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	i := slices.IndexFunc(names, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
	if i < 0 {
		t.Skipf("none of %v is on PATH", names)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(names[i]), chromedp.Flag("no-sandbox", os.Getuid() == 0), chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		// Whatever it still tries reaches nothing but the tests' own servers.
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Env("TZ=Asia/Shanghai"),
	)
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopAllocator)
	browser, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(browser))
	return browser
}

// page is a window on a site. A script's error, or a breach of the content security policy, fails its test.
type page struct {
	t    *testing.T
	ctx  context.Context
	base string
}

// open follows the link that carries the role's token, or with no role the bare address.
func open(browser context.Context, s *site, role console.Role) *page {
	ctx, closePage := chromedp.NewContext(browser, chromedp.WithNewWindow(true))
	p := &page{s.t, ctx, s.http.URL + mount + "/"}
	messages := chromedp.Console(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			assert.Equal(s.t, "network", message.Source, "the page logged: %s at %s:%d", message, message.URL, message.Line+1)
		}
	})
	s.t.Cleanup(func() {
		closePage()
		listener.Wait()
	})
	link := p.base
	if role != "" {
		link += "#token=" + tokenOf(role)
	}
	p.do(chromedp.EmulateViewport(1366, 800), chromedp.Navigate(link))
	return p
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, waitLimit)
	defer cancel()
	require.NoError(p.t, chromedp.Do(ctx, steps...))
}

// script fills the verbs of format, which are all %s, with JavaScript strings.
func script(format string, texts ...string) string {
	quoted := make([]any, len(texts))
	for i, text := range texts {
		quoted[i], _ = json.Marshal(text)
	}
	return fmt.Sprintf(format, quoted...)
}

func evaluate[T any](p *page, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	require.NoError(p.t, err, expression)
	return value
}

func (p *page) await(condition string) {
	p.t.Helper()
	for deadline := time.Now().Add(waitLimit); !evaluate[bool](p, "Boolean("+condition+")"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nThe page says:\n%s", condition, evaluate[string](p, "document.body.innerText"))
		}
	}
}

func find(selector, text string) string {
	return script("[...document.querySelectorAll(%s)].find((e) => e.textContent.includes(%s))", selector, text)
}

// see waits for an element that holds the text.
func (p *page) see(selector, text string) { p.t.Helper(); p.await(find(selector, text)) }

func (p *page) seeNo(selector, text string) { p.t.Helper(); p.await("!" + find(selector, text)) }

// press focuses a link or button and presses Enter, which unlike a click cannot miss one that a refresh has moved.
func (p *page) press(selector, text string) {
	p.t.Helper()
	p.await("((e) => (e?.focus(), e && e === document.activeElement))(" + find(selector, text) + ")")
	p.do(chromedp.KeyEvent("\r"))
}

// fill replaces what a field of the open form holds.
func (p *page) fill(name, value string) {
	p.t.Helper()
	p.await(script(`((e) => e && (e.value = %s, e.dispatchEvent(new Event('input', {bubbles: true}))))(document.querySelector(%s))`,
		value, "form [name="+name+"]"))
}

// confirm submits the dialog, and waits for it to close.
func (p *page) confirm() {
	p.t.Helper()
	p.press("dialog[open] [type=submit]", "")
	p.seeNo("dialog[open]", "")
}

// visit goes to a screen, and waits until all its parts have their data.
func (p *page) visit(screen string) {
	p.t.Helper()
	evaluate[bool](p, script(`new Promise((done) => {
		location.hash = %s;
		setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(() => done(true))));
	})`, "#/"+screen))
	p.await(`document.querySelector('main') && !document.querySelector('.loading, [aria-busy]')`)
}
