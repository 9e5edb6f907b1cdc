package main

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/etcdtest"
)

const (
	anyPort   = "127.0.0.1:0"
	listening = `listening on (\S+),`
)

func TestDevKeepsItsData(t *testing.T) {
	t.Parallel()
	skipWithoutSignals(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	first := invoke(t, "dev", "--listen", anyPort)
	client := etcdtest.Client(t, first.await(listening)[1:])
	_, err := client.Put(ctx, "key", "kept")
	require.NoError(t, err)
	require.NoError(t, client.Close())
	require.NoError(t, first.cmd.Process.Signal(os.Interrupt))
	require.Zero(t, first.wait(), first.stderr.String())

	second := invoke(t, "dev", "--listen", anyPort, "--data-dir", filepath.Join(first.dir, ".rota-dev"))
	got, err := etcdtest.Client(t, second.await(listening)[1:]).Get(ctx, "key")
	require.NoError(t, err)
	require.Len(t, got.Kvs, 1)
	require.Equal(t, "kept", string(got.Kvs[0].Value))
}

func TestDevRefusesWhatIsInUse(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	address := invoke(t, "dev", "--listen", anyPort, "--data-dir", data).await(listening)[1]
	invoke(t, "dev", "--listen", address).requireRefusal("cannot listen on " + address)
	invoke(t, "dev", "--listen", anyPort, "--data-dir", data).requireRefusal(data + " is in use")
}

func TestDevTakesItsNamespaceFromTheEnvironment(t *testing.T) {
	t.Setenv("ROTA_NAMESPACE", "billing")
	require.Equal(t, "billing", devCommand().Flag("namespace").Value.String())
}

func TestDevRefusesAllButLoopback(t *testing.T) {
	t.Parallel()
	invoke(t, "dev", "--listen", ":0").requireRefusal("not a loopback address")
}
