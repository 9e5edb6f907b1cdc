package alert

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// WebhookConfig sets up a Webhook. Only URL is required.
type WebhookConfig struct {
	// URL is a secret. Errors never contain any part of it.
	URL string
	// Format picks the body, and how the reply is read. Default JSON.
	Format Format
	// Secret signs each request, for a DingTalk or Feishu robot that asks for that. Errors never
	// contain it.
	Secret string
	// Template replaces the Format's body. It is a text/template over a Message, with
	// the functions json and slack, and must make JSON. See docs/monitoring.md.
	Template string
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper
}

// Webhook is a Sender that posts JSON. It is safe for concurrent use.
type Webhook struct {
	format    Format
	templated bool
	client    *http.Client
	// These are closures so that printing a Webhook shows no secret.
	prepare func(Message) (request, error)
	redact  func(string) string
}

// NewWebhook checks the config. It sends nothing.
func NewWebhook(config WebhookConfig) (*Webhook, error) {
	target, err := url.Parse(strings.TrimSpace(config.URL))
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("alert: the webhook is not a well-formed http:// or https:// URL")
	}
	format := cmp.Or(Format(strings.ToLower(strings.TrimSpace(string(config.Format)))), JSON)
	preset, known := presets[format]
	if !known && format != JSON {
		return nil, fmt.Errorf("alert: the format %q is not %s, %s, %s, %s or %s", config.Format, JSON, Slack, DingTalk, WeCom, Feishu)
	}
	// Feishu refuses such a body with status 200 and a code, which format JSON does not read.
	if format == JSON && config.Template == "" && strings.HasPrefix(target.Path, "/open-apis/bot/") {
		return nil, fmt.Errorf("alert: the webhook is a Feishu or Lark bot, which refuses the format %s; use the format %s", JSON, Feishu)
	}
	secret, sign := strings.TrimSpace(config.Secret), signers[format]
	if secret != "" && sign == nil {
		return nil, fmt.Errorf("alert: there is a secret, but the format is %s; only %s and %s are signed", format, DingTalk, Feishu)
	}
	encode := encodeJSON
	if text := cmp.Or(config.Template, preset); text != "" {
		if encode, err = parseTemplate(text); err != nil {
			return nil, fmt.Errorf("alert: the template: %w", err)
		}
	}
	w := &Webhook{
		format: format, templated: config.Template != "", redact: redactor(target, secret),
		// A redirect can turn the POST into a GET, whose success would mean nothing.
		client: &http.Client{Transport: config.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		prepare: func(message Message) (request, error) {
			body, err := encode(message)
			r := request{url: *target, body: body}
			if err != nil || secret == "" {
				return r, err
			}
			return sign(r, secret, time.Now())
		},
	}
	if _, err := w.prepare(Message{Namespace: "default", Alerts: []Alert{{Kind: Unreachable, Resolved: true}}}); err != nil {
		return nil, fmt.Errorf("alert: the template: %w", err)
	}
	return w, nil
}

// Send posts the message once, and waits at most 10 s for the reply.
func (w *Webhook) Send(ctx context.Context, message Message) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	r, err := w.prepare(message)
	if err != nil {
		return fmt.Errorf("webhook: the template: %w", err)
	}
	if err := w.post(ctx, r); err != nil {
		// The cause is not wrapped, because it contains the URL.
		text := err.Error()
		if r.signature != "" {
			text = strings.NewReplacer(r.signature, "***", url.QueryEscape(r.signature), "***").Replace(text)
		}
		return errors.New("webhook: " + truncate(w.redact(text), 300))
	}
	return nil
}

func (w *Webhook) post(ctx context.Context, r request) error {
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	post.Header.Set("Content-Type", "application/json; charset=utf-8")
	response, err := w.client.Do(post)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	switch {
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s: %s", response.Status, reply)
	case err != nil:
		return err
	}
	return w.format.checkReply(reply, w.templated)
}

// redactor hides the secret, and the parts of a URL, which servers and resolvers often quote in
// errors.
func redactor(u *url.URL, secret string) func(string) string {
	const shortest = 6 // Shorter parts, such as "send", are words and not secrets.
	password, _ := u.User.Password()
	secrets := []string{secret, u.Hostname(), u.Path, u.EscapedPath(), u.RawQuery, u.User.Username(), password}
	parts := strings.FieldsFunc(u.Path+"/"+u.EscapedPath()+"/"+u.RawQuery, func(r rune) bool { return strings.ContainsRune("/&=", r) })
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	secrets = append(secrets, slices.DeleteFunc(parts, func(part string) bool { return len(part) < shortest })...)
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) > 1 {
			pairs = append(pairs, secret, "***")
		}
	}
	return strings.NewReplacer(pairs...).Replace
}
