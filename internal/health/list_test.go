package health_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rota/rota/internal/health"
)

func TestEachChangeIsLoggedOnce(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	list := health.NewList(zap.New(core))
	for range 2 {
		list.Set("write", errors.New("timed out"))
		list.Set("clock", errors.New("is wrong"))
	}
	require.Equal(t, []string{"clock: is wrong", "write: timed out"}, list.All())
	for range 2 {
		list.Set("write", nil)
	}
	require.False(t, list.Has("write"))
	require.Equal(t, 3, logs.Len())
}
