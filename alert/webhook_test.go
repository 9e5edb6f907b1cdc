package alert

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

var loud = Message{Namespace: "shop", Alerts: []Alert{{Kind: Failed, Job: "a&b", Count: 1, Detail: "\"x\"\n<!channel> <@all>"}}}

func TestBodies(t *testing.T) {
	t.Parallel()
	bodies := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
		_, _ = io.WriteString(w, `{"errcode": 0, "code": 0}`)
	}))
	defer server.Close()
	const text = `"Rota, namespace shop:\nFAILED a&b, 1 run: \"x\" <！channel> <＠all>"`
	for config, want := range map[WebhookConfig]string{
		{Format: DingTalk}: `{"msgtype": "text", "text": {"content": ` + text + `}}`,
		{Format: "WeCom "}: `{"msgtype": "text", "text": {"content": ` + text + `}}`,
		{Format: Feishu}:   `{"msg_type": "text", "content": {"text": ` + text + `}}`,
		{Format: Slack}:    `{"mrkdwn": false, "text": "Rota, namespace shop:\nFAILED a&amp;b, 1 run: \"x\" &lt;！channel&gt; &lt;＠all&gt;"}`,
		{}: `{"namespace": "shop", "text": ` + text + `, "alerts": [
			{"kind": "failed", "job": "a&b", "count": 1, "at": "0001-01-01T00:00:00Z", "detail": "\"x\"\n<!channel> <@all>"}]}`,
		{Template: "\uFEFF{\"why\": {{json (index .Alerts 0).Detail}}}\r\n"}: `{"why": "\"x\"\n<！channel> <＠all>"}`,
	} {
		config.URL = server.URL + "\r\n"
		webhook, err := NewWebhook(config)
		require.NoError(t, err)
		require.NoError(t, webhook.Send(t.Context(), loud))
		require.JSONEq(t, want, string(<-bodies))
	}
}

func TestErrorsNameTheCauseAndNotTheURL(t *testing.T) {
	t.Parallel()
	const path = "/services/SECRET-1?access_token=SECRET%2B2"
	for want, reply := range map[string]http.HandlerFunc{
		"errcode 310000: keywords not in content": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"errcode": 310000, "errmsg": "keywords not in content"}`)
		},
		"errcode 93000: bad key ***": func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, `{"errcode": 93000, "errmsg": "bad key %s"}`, r.URL.Query().Get("access_token"))
		},
		"has no errcode": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Log in</html>") },
		"404 Not Found: cannot POST ***": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "cannot POST "+r.URL.String(), http.StatusNotFound)
		},
		"302 Found": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"EOF":       func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server := httptest.NewServer(reply)
		webhook, err := NewWebhook(WebhookConfig{URL: server.URL + path, Format: DingTalk})
		require.NoError(t, err)
		err = webhook.Send(t.Context(), loud)
		server.Close()
		require.ErrorContains(t, err, want)
		require.NotContains(t, fmt.Sprintf("%v %#v %#v", err, err, webhook), "SECRET")
	}
}

func TestBadConfigs(t *testing.T) {
	const url = "http://127.0.0.1/SECRET"
	for config, want := range map[WebhookConfig]string{
		{URL: "127.0.0.1/SECRET"}: "not a well-formed",
		{URL: url + "%zz"}:        "not a well-formed",
		{URL: "http://127.0.0.1/open-apis/bot/v2/hook/SECRET"}:       "use the format feishu",
		{URL: url, Format: "teams"}:                                  `"teams" is not json`,
		{URL: url, Secret: "SECRET"}:                                 "only dingtalk and feishu are signed",
		{URL: url, Secret: "SECRET", Format: Feishu, Template: "[]"}: "a JSON object",
		{URL: url, Template: "\"caf\xe9\""}:                          "not UTF-8",
		{URL: url, Template: "{{"}:                                   "the template",
		{URL: url, Template: "{{json .Txet}}"}:                       "Txet",
		{URL: url, Template: `{"a": "{{.Text}}"}`}:                   "does not make JSON",
		{URL: url, Template: `"{{range .Alerts}}{{.Job}}{{end}}"`}:   "does not make JSON",
		{URL: url, Template: `[{{range .Alerts}}{{json .}}{{end}}]`}: "does not make JSON",
	} {
		_, err := NewWebhook(config)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"<!here> @all", "<\x00!here>", `<at user_id="all"></at>`, "<<\x00\nAT id=all>", "\xff\x1b[2J\u202e", `"}, "at": {"isAtAll": true}`, strings.Repeat("@名", 999)} {
		f.Add(seed)
	}
	encode, err := parseTemplate(presets[WeCom])
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		a := Alert{Kind: Failed, Job: text, Detail: text}
		body, err := encode(Message{Namespace: text, Alerts: []Alert{a}})
		require.NoError(t, err)
		var got map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(body, &got))
		require.Len(t, got, 2)
		require.True(t, utf8.ValidString(a.String()))
		require.Less(t, len(a.String()), 800)
		require.NotRegexp(t, `(?i)@|<!|< ?at|\p{Cc}`, a.String())
		require.True(t, utf8.Valid(body))
		require.NotRegexp(t, `(?i)@|<!|<\s*at`, withoutMentions(Message{Alerts: []Alert{a}}).Alerts[0].Detail)
	})
}
