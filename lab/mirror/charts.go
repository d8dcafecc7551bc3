package mirror

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"path"
)

// Chart is a Helm chart that a test defines.
type Chart struct {
	Name, Version string
	// Files holds texts by their paths within the chart, such as templates/daemonset.yaml. Chart.yaml is added if
	// missing.
	Files map[string]string
}

// Archive packs the chart as `helm package` does.
func (c Chart) Archive() []byte {
	files := folder{
		c.Name + "/Chart.yaml": fmt.Appendf(nil, "apiVersion: v2\nname: %q\nversion: %q\n", c.Name, c.Version),
	}
	for name, text := range c.Files {
		files[c.Name+"/"+name] = []byte(text)
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	// Writing to memory cannot fail.
	_, _ = w.Write(archive(files))
	_ = w.Close()
	return packed.Bytes()
}

// PublishCharts makes dir a Helm repository whose index lists exactly these charts, each at <dir>/<name>-<version>.tgz.
func (m *Mirror) PublishCharts(dir string, charts ...Chart) {
	entries := map[string][]any{}
	for _, c := range charts {
		file := c.Name + "-" + c.Version + ".tgz"
		entries[c.Name] = append(entries[c.Name], map[string]any{
			"apiVersion": "v2", "name": c.Name, "version": c.Version,
			"urls": []string{file}, "digest": m.Publish(path.Join(dir, file), c.Archive()),
		})
	}
	index, _ := json.Marshal(map[string]any{"apiVersion": "v1", "entries": entries}) // only strings, and JSON is YAML
	m.Publish(path.Join(dir, "index.yaml"), index)
}
