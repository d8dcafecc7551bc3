package k3s

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Snapshots hold this format, so the first entry is fixed.
func TestEachTokenOpensOnlyThoseBeforeIt(t *testing.T) {
	t.Parallel()
	const second = "sealed.PEPPER.7841b757fb3de3f6a1964c257702be8f559e4ca53f2808bc669e3246f7af5a92ea."
	third, err := Credentials{ServerToken: "third", FormerTokens: "first\nsecond"}.sealFormerTokens("SALT")
	require.NoError(t, err)
	stored := []byte("k8s\x00\x12" + second + "\x12a" + third + "a\x00")
	assert.EqualValues(t, "first", OpenFormerTokens(stored, "second"))
	assert.EqualValues(t, "first\nsecond", OpenFormerTokens(stored, "third"))
	assert.Empty(t, OpenFormerTokens(stored, "first"))
}
