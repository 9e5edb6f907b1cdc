package cmdline

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCommands(t *testing.T) {
	for want, got := range map[string]string{
		"rota nodes": Write("default", "nodes", ""),
		"rota rerun 结算 --failed --namespace=shop": Write("shop", "rerun", "结算", "--failed"),
		`rota why 'it'\''s $HOME' --at ''`:        Write("default", "why", "it's $HOME", "--at", ""),
		"rota why --shard 1 -- -pay":              Write("default", "why", "-pay", "--shard", "1"),
		"rota why pay '--user=a b'":               AddFlags(Write("default", "why", "pay"), "--user=a b"),
		"rota why --user=a -- -pay":               AddFlags(Write("default", "why", "-pay"), "--user=a"),
	} {
		assert.Equal(t, want, got)
	}
}
