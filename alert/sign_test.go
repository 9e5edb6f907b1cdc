package alert

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// inMemory is a transport that calls a handler.
type inMemory http.HandlerFunc

func (serve inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	serve(recorder, r)
	return recorder.Result(), nil
}

// The signatures are from "openssl dgst -sha256 -hmac", for the time at which synctest starts.
func TestEachDeliveryIsSigned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var query url.Values
		var body []byte
		send := func(config WebhookConfig) *Webhook {
			config.URL, config.Secret = "http://127.0.0.1/send?access_token=T&timestamp=1", " SEC-key\r\n"
			config.Transport = inMemory(func(w http.ResponseWriter, r *http.Request) {
				query = r.URL.Query()
				body, _ = io.ReadAll(r.Body)
				_, _ = io.WriteString(w, `{"code": 0, "errcode": 0}`)
			})
			webhook, err := NewWebhook(config)
			require.NoError(t, err)
			require.NoError(t, webhook.Send(t.Context(), Message{Namespace: "shop"}))
			return webhook
		}
		const signed = `"timestamp": "946684800", "sign": "Cf0uvjM9/NDkIxqMvWhAd4GYkN4ncYHvy/SEz+y/B48="`
		send(WebhookConfig{Format: Feishu})
		require.JSONEq(t, `{"msg_type": "text", "content": {"text": "Rota, namespace shop:"}, `+signed+`}`, string(body))
		send(WebhookConfig{Format: Feishu, Template: `{"card": {{json .Namespace}}}`})
		require.JSONEq(t, `{"card": "shop", `+signed+`}`, string(body))

		webhook := send(WebhookConfig{Format: DingTalk})
		require.Equal(t, url.Values{"access_token": {"T"}, "timestamp": {"946684800000"}, "sign": {"oREVUGCGmxCWeC0OAmDp1v2wheP0GRzcZH0ffaad93Y="}}, query)
		time.Sleep(2 * time.Hour)
		require.NoError(t, webhook.Send(t.Context(), loud))
		require.Equal(t, []string{"946692000000"}, query["timestamp"])
	})
}

// Until it is an hour old, a signature can be used in place of the secret.
func TestErrorsHoldNeitherSecretNorSignature(t *testing.T) {
	for format, want := range map[Format]string{DingTalk: "/?sign=***&", Feishu: `"sign":"***"`} {
		webhook, err := NewWebhook(WebhookConfig{URL: "http://127.0.0.1/", Format: format, Secret: "SEC-key",
			Transport: inMemory(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				http.Error(w, fmt.Sprintf("SEC-key %s %s", r.URL, body), http.StatusBadRequest)
			})})
		require.NoError(t, err)
		err = webhook.Send(t.Context(), Message{})
		require.ErrorContains(t, err, want)
		require.NotContains(t, fmt.Sprintf("%v %#v", err, webhook), "SEC-key")
	}
}
