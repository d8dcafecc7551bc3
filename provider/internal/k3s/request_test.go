package k3s

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
)

func TestOnlyKubernetesCanSayThatAnObjectIsGone(t *testing.T) {
	t.Parallel()
	var node kube.Node
	require.NoError(t, decodeAnswer(`{"metadata": {"name": "a"}}`+"\n200", &node))
	assert.Equal(t, "a", node.Metadata.Name)
	require.ErrorIs(t, decodeAnswer(`{"kind": "Status", "reason": "NotFound"}404`, &node), kube.ErrNotFound)
	const conflict = `{"reason": "Conflict", "message": "the object has been modified"}409`
	for answer, says := range map[string]string{
		"404 page not found\n404": "status 404: 404 page not found",
		conflict:                  "status 409: the object has been modified",
		`{"metadata": {"na200`:    "unexpected end of JSON input",
		"":                        "status : ",
	} {
		assert.EqualError(t, decodeAnswer(answer, &node), says)
	}
}
