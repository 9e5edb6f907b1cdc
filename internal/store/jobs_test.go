package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRemovingABroadcastForgetsItsCrashes(t *testing.T) {
	require.Subset(t, RemoveJob("refresh", Entry{}).change.Then, ClearBroadcastStarts("refresh").change.Then)
}
