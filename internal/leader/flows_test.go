package leader

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/store"
)

// The change may have refused the removal of what the job left while it was followed.
func TestChangeToAJobWithReceiptsIsNews(t *testing.T) {
	f := &flows{entries: map[string]store.Entry{}, ledgers: map[string]*flow.Ledger{"was followed": {}}, stirred: map[string]struct{}{}}
	for _, name := range []string{"was followed", "never was"} {
		f.setJob(name, store.Entry{Revision: 7, Value: []byte(`{"spec":{},"generation":1}`)})
	}
	require.Equal(t, map[string]struct{}{"was followed": {}}, f.stirred)
}
