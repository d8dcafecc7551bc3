package proxmox

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// inventory has pve1 to pve3, of which pve3 is offline and only pve2 has the storage zfs.
func inventory(t *testing.T) *pve.Inventory {
	type object = map[string]any
	const disk = "lvm:base,size=8G"
	resources := []object{
		{"type": "node", "node": "pve1", "status": "online"}, {"type": "node", "node": "pve2", "status": "unknown"},
		{"type": "node", "node": "pve3", "status": "offline"},
		{"type": "storage", "node": "pve1", "storage": "lvm", "plugintype": "lvmthin", "content": "images"},
		{"type": "storage", "node": "pve2", "storage": "lvm", "plugintype": "lvmthin", "content": "images"},
		{"type": "storage", "node": "pve2", "storage": "zfs", "content": "images"},
		{"type": "storage", "node": "pve1", "storage": "nfs", "content": "images", "shared": 1},
	}
	replies := object{"/version": object{"release": "9.1"}, "/cluster/resources": &resources}
	for _, vm := range []struct {
		id, host string
		config   object
	}{
		{
			"9001", "pve1", object{
				"template": 1, "scsi0": disk, "agent": "1", "description": TemplateNotes + " from recipe 1.",
			},
		},
		{
			"9002", "pve2", object{
				"template": 1, "virtio0": disk, "machine": "q35", "cicustom": "vendor=local:snippets/v",
			},
		},
		{"9003", "pve3", nil},
		{"9004", "pve1", object{"template": 1, "scsi0": "nfs:base,size=8G", "ide3": "nfs:cloudinit,media=cdrom"}},
		{"9005", "pve1", object{"scsi0": disk}},
		{"9006", "pve1", object{"template": 1, "scsi0": disk, "cicustom": "user=local:snippets/u"}},
		{"9008", "pve2", object{"template": 1, "scsi0": disk, "description": TemplateNotes}},
		{"9009", "pve2", object{"template": 1, "scsi0": "zfs:base,size=8G", "description": TemplateNotes}},
		{"9007", "pve1", object{"template": 1, "scsi0": "lvm:base,size=21G"}},
	} {
		resources = append(resources, object{"type": "qemu", "node": vm.host, "vmid": json.Number(vm.id)})
		replies["/nodes/"+vm.host+"/qemu/"+vm.id+"/config"] = vm.config
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"data": replies[strings.TrimPrefix(r.URL.Path, "/api2/json")]})
	}))
	t.Cleanup(server.Close)
	found, err := pve.NewClient(spec.Proxmox{
		Endpoints: []string{server.URL}, APIToken: "a@pve!b=c", Insecure: true,
	}).Inventory(t.Context())
	require.NoError(t, err)
	return found
}

func TestFindSource(t *testing.T) {
	t.Parallel()
	conn := inventory(t)
	built := Source{VMID: 9001, Host: "pve1", Disk: "scsi0", CDROM: "ide0", Agent: true, Built: true}
	for name, test := range map[string]struct {
		request Request
		want    Source
		says    string
	}{
		"from another host": {request: Request{Template: 9001, Datastore: "lvm"}, want: built},
		"the copy on its own host": {
			request: Request{
				Template: 9001, Copies: map[string]int{"pve2": 9002}, Datastore: "lvm", Clone: spec.CloneLinked,
			},
			want: Source{VMID: 9002, Host: "pve2", Disk: "virtio0", CDROM: "ide0", Linked: true},
		},
		"a copy, while the template is offline": {
			request: Request{Template: 9003, Copies: map[string]int{"pve1": 9001}, Datastore: "lvm"}, want: built,
		},
		"linked across shared storage": {
			request: Request{Template: 9004, Datastore: "nfs", Clone: spec.CloneLinked},
			want:    Source{VMID: 9004, Host: "pve1", Disk: "scsi0", CDROM: "ide0", Shared: true, Linked: true},
		},
		"missing":          {request: Request{Template: 9999}, says: "there is no template 9999"},
		"offline":          {request: Request{Template: 9003}, says: "on pve3, which is offline"},
		"a plain VM":       {request: Request{Template: 9005}, says: "qm template 9005"},
		"custom user data": {request: Request{Template: 9006}, says: "keep only its vendor part"},
		"too large":        {request: Request{Template: 9007}, says: "has 21GiB"},
		"linked to another storage": {
			request: Request{Template: 9002, Datastore: "zfs", Clone: spec.CloneLinked}, says: "stays on lvm",
		},
		"linked to another host": {
			request: Request{Template: 9001, Datastore: "lvm", Clone: spec.CloneLinked}, says: "cannot leave pve1",
		},
		"a storage that its host has not": {
			request: Request{Template: 9001, Datastore: "zfs"}, says: "pve1, which has no storage zfs",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.request.Host, test.request.Disk = "pve2", 20
			source, err := findSource(t.Context(), conn, test.request)
			assert.Equal(t, test.want, source)
			if test.says != "" {
				assert.ErrorContains(t, err, test.says)
			}
		})
	}
}

func TestACloneIsLinkedByDefaultOnlyWhereItStaysIndependent(t *testing.T) {
	t.Parallel()
	conn := inventory(t)
	for name, test := range map[string]struct {
		template  int
		datastore string
		clone     spec.Clone
		linked    bool
	}{
		"on LVM-thin":              {9008, "lvm", spec.CloneAuto, true},
		"asked to be full":         {9008, "lvm", spec.CloneFull, false},
		"to another storage":       {9008, "zfs", spec.CloneAuto, false},
		"from another host":        {9001, "lvm", spec.CloneAuto, false},
		"somebody else's template": {9002, "lvm", spec.CloneAuto, false},
		"on ZFS":                   {9009, "zfs", spec.CloneAuto, false},
	} {
		source, err := findSource(t.Context(), conn, Request{
			Template: test.template, Host: "pve2", Datastore: test.datastore, Disk: 20, Clone: test.clone,
		})
		require.NoError(t, err, name)
		assert.Equal(t, test.linked, source.Linked, name)
	}
}

func TestABuilderIsNoTemplateEvenIfSomebodyConvertsIt(t *testing.T) {
	t.Parallel()
	assert.True(t, isUnfinishedTemplate(pve.Config{"description": BuilderNotes, "template": "1"}))
	assert.True(t, isUnfinishedTemplate(pve.Config{"description": TemplateNotes}))
	assert.False(t, isUnfinishedTemplate(pve.Config{"description": TemplateNotes, "template": "1"}))
	assert.False(t, isUnfinishedTemplate(pve.Config{"description": "somebody's VM"}))
}
