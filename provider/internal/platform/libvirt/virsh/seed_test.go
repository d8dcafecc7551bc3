package virsh

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSeedAdmitsOnlyTheKeyAndPinsTheHostKey(t *testing.T) {
	t.Parallel()
	userData := newSeed(example()).files["user-data"]
	assert.True(t, strings.HasPrefix(userData, "#cloud-config\n"))
	assert.YAMLEq(t, `
hostname: node-1
manage_etc_hosts: localhost
users:
  - name: ubuntu
    shell: /bin/bash
    sudo: "ALL=(ALL) NOPASSWD:ALL"
    lock_passwd: true
    ssh_authorized_keys: [ssh-ed25519 USER]
ssh_pwauth: false
ssh_keys: {ed25519_private: "PRIVATE\nKEY\n", ed25519_public: ssh-ed25519 HOST}
`, userData)
}

func TestSeedNamesNICsInOrderAndPrefersTheFirstRoute(t *testing.T) {
	t.Parallel()
	assert.YAMLEq(t, `
version: 2
ethernets:
  eth0:
    match: {macaddress: "52:54:00:00:00:0a"}
    set-name: eth0
    mtu: 1400
    addresses: [192.0.2.5/24, "2001:db8::5/64"]
    routes: [{to: 0.0.0.0/0, via: 192.0.2.1, metric: 100}, {to: "::/0", via: "2001:db8::1", metric: 100}]
    nameservers: {addresses: [192.0.2.53]}
  eth1:
    match: {macaddress: "52:54:00:00:00:11"}
    set-name: eth1
    dhcp4: true
    dhcp-identifier: mac
    dhcp4-overrides: {route-metric: 200}
    nameservers: {addresses: [192.0.2.53]}
`, newSeed(example()).files["network-config"])
}

func TestOnlyAChangedSeedIsANewInstance(t *testing.T) {
	t.Parallel()
	metaData, spec := newSeed(example()).files["meta-data"], example()
	spec.Memory *= 2
	assert.Equal(t, metaData, newSeed(spec).files["meta-data"])
	spec.NICs[0].Address = "192.0.2.6/24"
	assert.NotEqual(t, metaData, newSeed(spec).files["meta-data"])
}

func TestSeedISOHoldsTheFilesAndLeavesNothingBehind(t *testing.T) {
	temp, path := t.TempDir(), filepath.Join(t.TempDir(), "seed.iso")
	t.Setenv("TMPDIR", temp)
	seed := newSeed(example())
	iso, err := seed.iso()
	require.NoError(t, err)
	left, _ := os.ReadDir(temp)
	assert.Empty(t, left)

	require.NoError(t, os.WriteFile(path, iso, 0o600))
	image, err := file.OpenFromPath(path, true)
	require.NoError(t, err)
	defer image.Close()
	filesystem, err := iso9660.Read(image, 0, 0, 0)
	require.NoError(t, err)
	assert.Equal(t, "cidata", strings.TrimRight(filesystem.Label(), " \x00"))
	for _, name := range []string{"user-data", "meta-data", "network-config"} {
		content, err := filesystem.ReadFile(name)
		require.NoError(t, err)
		assert.Equal(t, seed.files[name], string(content))
	}
}
