package rotaprom

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

// Rota refuses such a name, but a key that something else has written can hold one.
func TestANameThatIsNotUTF8SpoilsNoScrape(t *testing.T) {
	t.Parallel()
	cluster := rotatest.Options{}.Start(t, 0, func(*rota.Node) error { return nil })
	etcd, events := etcdtest.Client(t, []string{cluster.Endpoint}), NewEvents(Options{})
	for _, name := range []string{"caf\xe8", "caf\xe9"} {
		_, err := etcd.Put(t.Context(), "/rota/default/jobs/"+name, "{")
		require.NoError(t, err)
	}
	require.Equal(t, 1.0, scrape(t, Cluster(cluster.Client, Options{}))["rota_job_invalid caf\uFFFD"])

	events.OnEvent(job.Event{Kind: job.Skipped, Run: job.Run{Job: "caf\xe9"}, Fires: 2})
	require.Equal(t, 2.0, scrape(t, events)["rota_skipped_fires_total caf\uFFFD"])
}
