package rota_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportingRotaLinksLittle(t *testing.T) {
	t.Parallel()
	deps := func(pkg string) string {
		out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", pkg).Output()
		require.NoError(t, err)
		return string(out)
	}
	linked := deps(".")
	require.Contains(t, linked, "go.etcd.io/etcd/client/v3")
	for _, heavy := range []string{
		"go.etcd.io/etcd/server", "bbolt", "testify", "cobra", "prometheus", "opentelemetry", "rota/console", "rota/internal/embedded",
	} {
		require.NotContains(t, linked, heavy)
	}
	for _, pure := range []string{"./wheel", "./job", "./sharding", "./failover"} {
		require.NotContains(t, deps(pure), "etcd", pure)
	}
}
