package leader

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/store"
)

// The change may have made etcd refuse the removal of what the job left while it was followed.
func TestAChangedJobWithReceiptsGetsAStep(t *testing.T) {
	f := newFollowUps(&leader{})
	f.receipts = map[string]*flow.Ledger{"was followed": {}}
	for _, name := range []string{"was followed", "never was"} {
		f.setJob(name, decodeJob(name, store.Entry{Revision: 7, Value: []byte(`{"spec":{},"generation":1}`)}))
	}
	require.Equal(t, map[string]struct{}{"was followed": {}}, f.changed)
}
