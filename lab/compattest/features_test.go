package compattest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/mirror"
)

// features is the saved stack with existing hosts, plain machines, data disks, PCI, registries and add-ons.
const features = "features"

// recordFeatures is like recordStack, for the features stack. Its stack file is saved with its secrets, encrypted
// with the passphrase.
func recordFeatures(t *testing.T, dir string) {
	const nuc, pi, password = 81, 82, "raspberry"
	s := newRecording(t, dir, read(t, "testdata/features.yaml"))
	private, public, err := lab.NewSSHKey()
	require.NoError(t, err)
	err = s.BootAll(t.Context(),
		lab.Machine{VMID: nuc, Name: "nuc", Address: "10.99.0.81", User: "admin", AuthorizedKey: public},
		lab.Machine{
			VMID: pi, Name: "pi", Address: "10.99.0.82", User: "pi", Password: password, SudoPassword: true, Port: 2222,
		},
	)
	require.NoError(t, err)
	for name, id := range map[string]int{"nuc": nuc, "pi": pi} {
		hostKey, err := s.Guests.Shell(t.Context(), id, "cat /etc/ssh/ssh_host_ed25519_key.pub")
		require.NoError(t, err)
		require.NoError(t, s.EditStack(s.name, lab.Edits{"cluster.pools.edge.machines." + name + ".hostKey": hostKey}))
	}
	for path, secret := range map[string]string{
		"cluster.pools.edge.machines.nuc.privateKey":    private,
		"cluster.pools.edge.machines.pi.password":       password,
		`cluster.registries["10.99.0.1:5000"].password`: "open sesame",
		"cluster.cloud.apiToken":                        "kubernetes@pve!cloud=11111111-2222-3333-4444-555555555555",
		"cluster.addons.app.secrets.database":           "swordfish",
	} {
		s.pulumi(strings.NewReader(secret), "config", "set", "--secret", "--path", path)
	}
	// These are the versions that the release pins.
	s.Mirror.PublishCharts("/charts",
		chart("app", "1.0.0"),
		chart("proxmox-csi-plugin", "0.5.9"),
		chart("metallb", "0.16.1", "IPAddressPool", "L2Advertisement"))

	s.upOnProxmox(dir)
	s.saveState(dir)
	require.NoError(t, s.EditStack(s.name, lab.Edits{"proxmox.apiToken": nil}))
	write(t, filepath.Join(dir, stackFile), read(t, s.StackFile(s.name)))
}

// chart returns a chart with a ConfigMap, and with a CustomResourceDefinition for each of these MetalLB kinds.
func chart(name, version string, kinds ...string) mirror.Chart {
	const definition = `
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.metallb.io}
spec:
  group: metallb.io
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions:
    - {name: v1beta1, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`
	text := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}", name)
	for _, kind := range kinds {
		text += fmt.Sprintf(definition, kind, strings.ToLower(kind))
	}
	return mirror.Chart{Name: name, Version: version, Files: map[string]string{"templates/all.yaml": text}}
}
