package embedded

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLoopbackIsAccepted(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1:2379": "127.0.0.1:2379", "localhost:1": "127.0.0.1:1", "[::1]:0": "[::1]:0",
		":2379": "", "0.0.0.0:2379": "", "[::]:2379": "", "192.0.2.1:2379": "", "etcd.invalid:2379": "",
		"127.0.0.1": "", "127.0.0.1:65536": "", "http://127.0.0.1:2379": "",
	} {
		got, err := loopback(address)
		assert.Equal(t, want, got, address)
		assert.Equal(t, want == "", err != nil, address)
	}
}
