package failover

import (
	"encoding/json"
	"unicode/utf8"
)

// Bytes is a user's string that must come back byte for byte. JSON would mangle
// invalid UTF-8, so such a value is stored as {"base64": "..."}; text stays readable.
type Bytes string

type binary struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (b Bytes) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(b)) {
		return json.Marshal(string(b))
	}
	return json.Marshal(binary{[]byte(b)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (b *Bytes) UnmarshalJSON(data []byte) error {
	if len(data) == 0 || data[0] != '{' {
		return json.Unmarshal(data, (*string)(b))
	}
	var v binary
	err := json.Unmarshal(data, &v)
	*b = Bytes(v.Base64)
	return err
}
