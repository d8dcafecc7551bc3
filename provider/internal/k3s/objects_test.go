package k3s

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
)

func TestLeftEtcd(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		removed, member string
		want            bool
	}{{"", "", false}, {"", "s-1", false}, {"s-1", "", true}, {"s-1", "s-1", true}, {"s-1", "s-2", false}} {
		var node kube.Node
		node.Metadata.Annotations = map[string]string{removedAnnotation: test.removed, memberAnnotation: test.member}
		assert.Equal(t, test.want, leftEtcd(&node), "%+v", test)
	}
}

func TestWhichVolumesAreLocal(t *testing.T) {
	t.Parallel()
	const on = `{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["w-1"]}]}`
	for terms, want := range map[string][]string{
		``:            nil,
		on:            {"w-1"},
		on + `,` + on: nil,
		`{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["w-1"]}]}`: {"w-1"},
		`{"matchExpressions": [{"operator": "In", "values": ["w-1", "w-2"]}]}`:             nil,
		`{"matchExpressions": [{"operator": "NotIn", "values": ["w-1"]}]}`:                 nil,
	} {
		var v volume
		text := `{"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [` + terms + `]}}}}`
		require.NoError(t, json.Unmarshal([]byte(text), &v))
		assert.Equal(t, want, v.localTo(), terms)
	}
}
