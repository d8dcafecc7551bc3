package template

import (
	"fmt"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/stretchr/testify/assert"

	_ "github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/all" // Registers the platforms.
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestATemplateIsFollowedByItsVMID(t *testing.T) {
	t.Parallel()
	const token = "proxk3s:index:UbuntuTemplate"
	const urn = "urn:pulumi:s::p::" + token
	state := state.Stack{urn + "::ubuntu": {}}
	for _, id := range []float64{9000, 9001} {
		name := resource.URN(fmt.Sprint(urn, "$proxk3s:index:TemplateClaim::ubuntu-", id))
		state[name] = struct{ Outputs any }{map[string]any{"want": map[string]any{"owner": "mine", "vmId": id}}}
	}
	type templates = map[string]spec.Template
	same := spec.Template{VMID: 9000, Copies: map[string]int{"pve2": 9001}}
	deletes := func(id int) string { return fmt.Sprintf("template ubuntu: delete VM %d; no node is touched", id) }

	for name, c := range map[string]struct {
		templates templates
		// key is the template key that gets the prior state.
		key, problem string
		changes      []string
	}{
		"unchanged":   {templates: templates{"ubuntu": same}, key: "ubuntu"},
		"renamed":     {templates: templates{"noble": same}, key: "noble"},
		"named twice": {templates: templates{"ubuntu": same, "noble": {ExistingVMID: 9000}}, key: "ubuntu"},
		"renamed without a copy": {
			templates: templates{"noble": {VMID: 9000}}, key: "noble", changes: []string{deletes(9001)},
		},
		"another VMID": {
			templates: templates{"ubuntu": {VMID: 9002}}, key: "ubuntu",
			changes: []string{deletes(9000), deletes(9001)},
		},
		"removed": {changes: []string{deletes(9000), deletes(9001)}},
		"existing": {
			templates: templates{"ubuntu": {ExistingVMID: 9000}},
			problem:   "templates.ubuntu.existingVmId: this stack built",
		},
		"existing, renamed": {
			templates: templates{"noble": {ExistingVMID: 9000}},
			problem:   "templates.noble.existingVmId: this stack built",
		},
		"its copy as existing": {
			templates: templates{"ubuntu": {VMID: 9000}, "b": {ExistingVMID: 9001}}, problem: "built template 9001",
		},
		"its key used again": {
			templates: templates{"noble": same, "ubuntu": {VMID: 9002}}, problem: "leave that key out for one",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var problems spec.Problems
			history := LoadHistory(state, token, spec.Stack{Templates: c.templates}, &problems)
			if c.problem != "" {
				assert.ErrorContains(t, problems.Err(), c.problem)
				return
			}
			assert.NoError(t, problems.Err())
			assert.Equal(t, c.changes, history.Changes)
			for each := range c.templates {
				assert.Equal(t, each == c.key, hasClaim(history.Prior(each), 9000), each)
			}
		})
	}
}

// A changed digest would build every user's template again.
func TestARecipeKeepsItsDigest(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "e4f784f4d73eafa4", recipe(spec.Template{
		VMID: 9000, Release: "24.04", Datastore: "local-lvm", Disk: 8, Packages: []string{"nfs-common"},
		Scripts:  []string{"true"},
		Timezone: "UTC", Locale: "C.UTF-8", Keyboard: "de", Rebuild: 1,
		K3s:   &spec.BakedK3s{Version: "v1.34.3+k3s1", Images: true},
		Image: &spec.Image{URL: "https://images.test/a.qcow2", Checksum: "00", ChecksumURL: "https://images.test/SUMS"},
	}))
}
