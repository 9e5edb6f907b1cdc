package alert

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// reply holds the fields of a JSON reply. They are decoded one by one, so that one of an
// unexpected type cannot hide another.
type reply map[string]json.RawMessage

func (r reply) number(key string) (n int, ok bool) {
	n, err := strconv.Atoi(strings.Trim(string(r[key]), `"`))
	return n, err == nil
}

func (r reply) text(key string) (text string) {
	_ = json.Unmarshal(r[key], &text) // On an error it stays empty.
	return text
}

// checkReply reads a 2xx reply, in which chat services also report their errors. With a
// template, the service can be any of them.
func (f Format) checkReply(body []byte, templated bool) error {
	var r reply
	_ = json.Unmarshal(body, &r) // On an error it stays empty.
	errcode, hasErrcode := r.number("errcode")
	code, hasCode := r.number("code")
	if f == Feishu && !hasCode {
		code, hasCode = r.number("StatusCode") // Its former name.
	}
	switch plain := bytes.TrimSpace(body); {
	case errcode != 0:
		return fmt.Errorf("errcode %d: %s", errcode, r.text("errmsg"))
	case f == JSON && !templated:
		return nil // The user's own program may use the other fields for anything.
	// Many other services repeat the HTTP status as their code.
	case code != 0 && (f == Feishu || code/100 != 2):
		return fmt.Errorf("code %d: %s", code, cmp.Or(r.text("msg"), r.text("message")))
	case string(r["ok"]) == "false":
		return fmt.Errorf("the reply is not ok: %s", cmp.Or(r.text("error"), string(plain)))
	case f == Slack && len(plain) > 0 && !bytes.EqualFold(plain, []byte("ok")) && !json.Valid(plain):
		return fmt.Errorf("the reply is not ok: %s", plain)
	case (f == DingTalk || f == WeCom) && !hasErrcode:
		return fmt.Errorf("the reply has no errcode: %s", cmp.Or(string(plain), "it is empty"))
	case f == Feishu && !hasCode:
		return fmt.Errorf("the reply has no code: %s", cmp.Or(string(plain), "it is empty"))
	}
	return nil
}
