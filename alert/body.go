package alert

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"time"
	"unicode/utf8"
)

// Format names the service behind a webhook.
type Format string

// JSON is the Message, with its Text as "text", for a program of your own. The others
// are plain text messages.
const (
	JSON     Format = "json"
	Slack    Format = "slack"
	DingTalk Format = "dingtalk"
	WeCom    Format = "wecom"
	// Feishu is also for Lark.
	Feishu Format = "feishu"
)

const robotBody = `{"msgtype": "text", "text": {"content": {{json .Text}}}}`

var presets = map[Format]string{
	Slack:    `{"text": {{slack .Text | json}}, "mrkdwn": false}`,
	DingTalk: robotBody,
	WeCom:    robotBody,
	Feishu:   `{"msg_type": "text", "content": {"text": {{json .Text}}}}`,
}

var functions = template.FuncMap{
	"json": func(value any) (string, error) {
		data, err := json.Marshal(value)
		return string(data), err
	},
	"slack": strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace,
}

// encoder makes a request's body.
type encoder func(Message) ([]byte, error)

func encodeJSON(m Message) ([]byte, error) {
	return json.Marshal(struct {
		Message
		Text string `json:"text"`
	}{m, m.Text()})
}

// parseTemplate tries the template on text with quotes and backslashes. A template that inserts
// text without the json function is thus refused now, and not during an incident.
func parseTemplate(text string) (encoder, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("it is not UTF-8 text")
	}
	body, err := template.New("body").Funcs(functions).Parse(strings.TrimPrefix(text, "\uFEFF"))
	if err != nil {
		return nil, err
	}
	encode := func(m Message) ([]byte, error) {
		var out bytes.Buffer
		if err := body.Execute(&out, withoutMentions(m)); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(out.Bytes(), new(json.RawMessage)); err != nil {
			return nil, fmt.Errorf(`it does not make JSON (write text as {{json .Text}}, without quotes): %w`, err)
		}
		return out.Bytes(), nil
	}
	const awkward = `a "b" \c`
	a := Alert{Kind: Failed, Job: awkward, Count: 1, Shards: []int{0}, At: time.Now(), Detail: awkward}
	_, one := encode(Message{Namespace: awkward, Alerts: []Alert{{Kind: Unreachable, Resolved: true}}})
	_, two := encode(Message{Namespace: awkward, Alerts: []Alert{a, a}, Held: 1})
	if one != nil {
		return nil, one
	}
	return encode, two
}

// withoutMentions returns a copy in which no text can mention anyone, whichever fields a template
// uses.
func withoutMentions(m Message) Message {
	m.Namespace, m.Alerts = escapeMentions(m.Namespace), slices.Clone(m.Alerts)
	for i := range m.Alerts {
		a := &m.Alerts[i]
		a.Job, a.Detail, a.Others = escapeMentions(a.Job), escapeMentions(a.Detail), slices.Clone(a.Others)
		for k := range a.Others {
			a.Others[k] = escapeMentions(a.Others[k])
		}
	}
	return m
}
