package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheMachineTypeIsUpToDate(t *testing.T) {
	t.Parallel()
	const folder = "../../../spec"
	want, err := generate(folder)
	require.NoError(t, err)
	got, err := os.ReadFile(filepath.Join(folder, generatedFile))
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got), "run `make generate`")
}
