package config_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	_ "github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/all" // Registers the platforms.
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const validStack = `
proxmox: {endpoints: ["https://pve1:8006"], hosts: [pve1], datastore: local-lvm}
networks:
  lan: {cidr: 192.168.1.0/24, gateway: 192.168.1.1}
templates:
  ubuntu: {vmId: 9000, buildAddress: 192.168.1.49}
cluster:
  name: home
  version: v1.36.4+k3s1
  pools:
    server: {role: server, count: 3, firstAddress: 192.168.1.51, firstVmId: 151}
    worker: {role: agent, count: 3, firstAddress: 192.168.1.61, firstVmId: 161}
`

// read reads validStack with edits. Each is "dotted.path: YAML", and a null removes the key.
func read(t *testing.T, edits ...string) (spec.Stack, spec.Problems) {
	t.Helper()
	var sections map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(validStack), &sections))
	for _, edit := range edits {
		path, text, _ := strings.Cut(edit, ": ")
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(text), &value))
		set(sections, strings.Split(path, "."), value)
	}
	file, err := yaml.Marshal(map[string]any{"config": sections})
	require.NoError(t, err)

	stack, err := config.Read(strings.NewReader(string(file)))
	problems, listed := errors.AsType[spec.Problems](err)
	require.True(t, err == nil || listed, "%v", err)
	return stack, problems
}

func set(entries map[string]any, path []string, value any) {
	key := path[0]
	switch {
	case len(path) > 1:
		if entries[key] == nil {
			entries[key] = map[string]any{}
		}
		set(entries[key].(map[string]any), path[1:], value)
	case value == nil:
		delete(entries, key)
	default:
		entries[key] = value
	}
}

func mustRead(t *testing.T, edits ...string) spec.Stack {
	t.Helper()
	stack, problems := read(t, edits...)
	require.NoError(t, problems.Err())
	return stack
}

func paths(problems spec.Problems) (found []string) {
	for _, problem := range problems {
		found = append(found, problem.Path)
	}
	return found
}
