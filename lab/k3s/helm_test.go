package k3s

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func jobOf(t *testing.T, spec string) helmJob {
	t.Helper()
	var c helmChart
	require.NoError(t, json.Unmarshal([]byte(`{"metadata": {"name": "a", "namespace": "n"}, "spec": {`+spec+`}}`), &c))
	j, err := newHelmJob(c)
	require.NoError(t, err)
	return j
}

func TestHelmJob(t *testing.T) {
	j := jobOf(t, `"chart": "c", "repo": "r", "version": "1", "set": {"a": 1, "b": "x,y\\,z", "c": "True"},
		"valuesSecrets": [{"name": "keyless"}, {"name": "s", "keys": ["k"]}]`)
	assert.Equal(t, "helm-install-a", j.name())
	assert.Equal(t, "a/c", j.env["CHART"])
	assert.Equal(t, strings.Fields(`install --version 1 --set a=1 --set-string b=x\,y\,z --set c=True`), j.args)
	assert.Equal(t, []projection{
		{Name: "s", Items: []keyToPath{{"k", "values-0-002-HelmChart-ValuesSecret.yaml"}}},
	}, j.sources[1:])
	assert.NotEqual(t, j.hash(nil), j.hash([]files{{"k": []byte("v")}}))
}

func TestHelmJobNeedsANode(t *testing.T) {
	plain, bootstrap := jobOf(t, ``), jobOf(t, `"bootstrap": true`)
	for _, test := range []struct {
		ready, role, taint string
		plain, bootstrap   bool
	}{
		{"True", "true", "", true, true},
		{"True", "", "", true, false},
		{"False", "true", "node.kubernetes.io/not-ready", false, true},
		{"True", "true", "CriticalAddonsOnly", false, true},
		{"True", "true", uninitializedTaint, false, true},
		{"True", "true", "dedicated", false, false},
	} {
		n := node{Metadata: metadata{Labels: map[string]string{controlPlaneRole: test.role}}}
		n.Status.Conditions = []condition{{Type: "Ready", Status: test.ready}}
		if test.taint != "" {
			n.Spec.Taints = []taint{{Key: test.taint, Effect: "NoSchedule"}}
		}
		assert.Equal(t, test.plain, plain.fits(n), test)
		assert.Equal(t, test.bootstrap, bootstrap.fits(n), test)
	}
}
