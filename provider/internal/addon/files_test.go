package addon

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestValuesFilesMeanWhatTheyMeanToHelm(t *testing.T) {
	t.Parallel()
	var files []string
	for _, text := range []string{
		"enabled: no\nsince: 2025-03-01\nmode: 0400\ncookie: {secure: 'true'}\nsize: {a: 1, b: 1, c: 1}\n",
		"\ufeffsize: {b: 2, c: 2}\r\n", "# Nothing yet.\n",
	} {
		files = append(files, filepath.Join(t.TempDir(), "values.yaml"))
		require.NoError(t, os.WriteFile(files[len(files)-1], []byte(text), 0o600))
	}
	set := mustLoad(t, spec.Cluster{Addons: addons{"app": {
		Chart: "oci://registry.test/app", Version: "1.0.0", ValuesFiles: files, Values: object{"size": object{"c": 3}},
	}}})
	assert.JSONEq(t, `{"enabled": false, "since": "2025-03-01", "mode": 256, "cookie": {"secure": "true"},
		"size": {"a": 1, "b": 2, "c": 3}}`, set[0].Chart.Values)
}

func TestAChartFolderIsPackagedWithoutWhatItIgnores(t *testing.T) {
	t.Parallel()
	folder := fstest.MapFS{".helmignore": {Data: []byte("# Mine\r\n*.bak\r\nsecrets/\r\n")}}
	for _, name := range []string{
		"Chart.yaml", "templates/a.yaml", "templates/a.bak", "templates/.a.swp", "secrets/key", ".git/config",
	} {
		folder[name] = &fstest.MapFile{}
	}
	packed, err := packageChart(folder)
	require.NoError(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	var names []string
	archive := tar.NewReader(unzipped)
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		names = append(names, header.Name)
	}
	assert.Equal(t, []string{"chart/.helmignore", "chart/Chart.yaml", "chart/templates/a.yaml"}, names)

	_, err = readChart(t.TempDir())
	assert.ErrorContains(t, err, "without a Chart.yaml")
}
