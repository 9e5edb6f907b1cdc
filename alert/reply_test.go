package alert

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARefusalWithStatus200IsAFailure(t *testing.T) {
	const (
		ownFeishu = `{"msg_type": "text", "content": {"text": {{json .Text}}}}`
		badSign   = `{"code": 19021, "data": {}, "msg": "sign match fail"}`
		login     = "<html>Log in</html>"
	)
	for _, c := range []struct {
		format                Format
		template, reply, want string
	}{
		{"", ownFeishu, badSign, "code 19021: sign match fail"},
		{"", ownFeishu, `{"code": 0, "msg": "success"}`, ""},
		{"", ownFeishu, `{"code": 200}`, ""},
		{"", ownFeishu, `{"ok": false, "description": "no chat"}`, "no chat"},
		{JSON, "", `{"code": 1}`, ""},
		{JSON, "", `thanks`, ""},
		{JSON, "", `{"errcode": 7}`, "errcode 7"},
		{Slack, "", "ok\n", ""},
		{Slack, "", "", ""},
		{Slack, "", `{"ok": true, "code": "fine"}`, ""},
		{Slack, "", `{"ok": false, "error": "not_authed"}`, "not_authed"},
		{Slack, "", login, "is not ok"},
		{Slack, "", badSign, "code 19021"},
		{DingTalk, "", `{"errcode": "310000", "errmsg": {}}`, "errcode 310000"},
		{DingTalk, "", `{"status": 1111, "punish": "deny"}`, `has no errcode: {"status": 1111`},
		{WeCom, "", `{"errcode": -1, "errmsg": "busy"}`, "errcode -1: busy"},
		{WeCom, "", `{"errcode": null}`, "has no errcode"},
		{Feishu, "", `{"StatusCode": 0, "code": 0, "data": {}, "msg": "success"}`, ""},
		{Feishu, "", `{"StatusCode": 0, "StatusMessage": "success"}`, ""},
		{Feishu, "", `{"StatusCode": 0, "code": 9499, "msg": "Bad Request"}`, "code 9499: Bad Request"},
		{Feishu, "", badSign, "code 19021: sign match fail"},
		{Feishu, "", `{"code": 200}`, "code 200"},
		{Feishu, "", login, "has no code"},
	} {
		service := inMemory(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, c.reply) })
		webhook, err := NewWebhook(WebhookConfig{URL: "http://127.0.0.1", Format: c.format, Template: c.template, Transport: service})
		require.NoError(t, err)
		if err := webhook.Send(t.Context(), loud); c.want == "" {
			require.NoError(t, err, c)
		} else {
			require.ErrorContains(t, err, c.want, c)
		}
	}
}
