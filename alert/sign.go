package alert

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"time"
)

// request is what is posted. signature is empty unless it is signed.
type request struct {
	url       url.URL
	body      []byte
	signature string
}

// A signer proves that a request comes from someone who has the secret. Both services refuse
// a signature that is over an hour old, so each delivery gets its own.
type signer func(r request, secret string, now time.Time) (request, error)

var signers = map[Format]signer{DingTalk: signDingTalk, Feishu: signFeishu}

// signDingTalk adds the time in milliseconds, and its signature, to the query.
func signDingTalk(r request, secret string, now time.Time) (request, error) {
	timestamp := strconv.FormatInt(now.UnixMilli(), 10)
	r.signature = digest(secret, timestamp+"\n"+secret)
	query := r.url.Query()
	query.Set("timestamp", timestamp)
	query.Set("sign", r.signature)
	r.url.RawQuery = query.Encode()
	return r, nil
}

// signFeishu adds the time in seconds, and its signature, to the body. Unlike DingTalk, it
// has the time in the key, and signs an empty text.
func signFeishu(r request, secret string, now time.Time) (_ request, err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(r.body, &fields) != nil || fields == nil {
		return r, errors.New("it does not make a JSON object, which a signature needs")
	}
	timestamp := strconv.FormatInt(now.Unix(), 10)
	r.signature = digest(timestamp+"\n"+secret, "")
	fields["timestamp"], fields["sign"] = []byte(`"`+timestamp+`"`), []byte(`"`+r.signature+`"`)
	r.body, err = json.Marshal(fields)
	return r, err
}

func digest(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
