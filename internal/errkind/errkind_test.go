package errkind

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMarkKeepsTheMessageAndTheCause(t *testing.T) {
	err := fmt.Errorf("job: %w", Busyf("resizing: %w", io.EOF))
	require.EqualError(t, err, "job: resizing: EOF")
	require.ErrorIs(t, err, ErrBusy)
	require.ErrorIs(t, err, io.EOF)
	require.NotErrorIs(t, err, ErrInvalid)
	require.NoError(t, Invalid(nil))
}
