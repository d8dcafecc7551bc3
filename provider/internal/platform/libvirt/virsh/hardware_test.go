package virsh

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

func example() Spec {
	return Spec{
		OwnerRef: OwnerRef{Owner: "abc", Name: "node-1"}, Pool: "default", Base: "base.qcow2",
		DiskGeneration: 1,
		Hardware: state.Hardware{Cores: 2, Memory: 1024, Disk: 10, NICs: []state.NIC{
			{
				MAC: "52:54:00:00:00:0A", Bridge: "br0", VLAN: 7, MTU: 1400,
				Address: "192.0.2.5/24", Gateway: "192.0.2.1", Address6: "2001:db8::5/64", Gateway6: "2001:db8::1",
			},
			{MAC: "52:54:00:00:00:11", Network: "default"},
		}, DNS: []string{"192.0.2.53"}},
		DataDisks: []Disk{{Serial: "data", Pool: "big", GiB: 20}},
		User:      "ubuntu", AuthorizedKey: "ssh-ed25519 USER", HostPrivateKey: "PRIVATE\nKEY\n",
		HostPublicKey: "ssh-ed25519 HOST",
	}
}

// hostWith returns a host with two pools and a base image. more is XML that is added to it.
func hostWith(t *testing.T, more string) (s hostView) {
	t.Helper()
	require.NoError(t, xml.Unmarshal([]byte(`<all>
		<pool><name>default</name><target><path>/images</path></target></pool>
		<pool><name>big</name><target><path>/big</path></target></pool>`+volumeXML("base.qcow2", 3)+more+`</all>`), &s))
	return s
}

func defined(t *testing.T, spec Spec, p emulation) (string, *libvirtxml.Domain) {
	t.Helper()
	l, err := hostWith(t, "").layOut(spec)
	require.NoError(t, err)
	domain, err := define(spec, p, l, newSeed(spec).digest)
	require.NoError(t, err)
	text, err := domain.Marshal()
	require.NoError(t, err)
	var read libvirtxml.Domain
	require.NoError(t, read.Unmarshal(text))
	return text, &read
}

func TestDefinition(t *testing.T) {
	t.Parallel()
	text, domain := defined(t, example(), emulation{amd64, "kvm"})
	for _, part := range []string{
		`<domain type="kvm">`, `<memory unit="KiB">1048576</memory>`, `<vcpu>2</vcpu>`, `arch="x86_64" machine="q35"`,
		`mode="host-passthrough"`, `<serial>data</serial>`, `<target dev="vdc" bus="virtio">`, `<readonly>`,
		`<mac address="52:54:00:00:00:0a">`, `<source bridge="br0">`, `<tag id="7">`, `<mtu size="1400">`,
		`<source network="default">`,
		`<serial type="pty">`, `name="org.qemu.guest_agent.0"`, `<rng model="virtio">`,
	} {
		assert.Contains(t, text, part)
	}
	assert.NotContains(t, text, "efi")
	assert.NotContains(t, text, "PRIVATE")
	assert.Equal(t, []string{
		"/images/proxk3s_abc_node-1_boot_1.qcow2",
		"/big/proxk3s_abc_node-1_data_data.qcow2", "/images/proxk3s_abc_node-1_seed.iso",
	}, (&domainInfo{Definition: *domain}).disks())

	text, _ = defined(t, example(), emulation{arm64, "qemu"})
	for _, part := range []string{`<domain type="qemu">`, `machine="virt"`, `firmware="efi"`, `mode="maximum"`} {
		assert.Contains(t, text, part)
	}
}

func TestDefinitionEscapesItsValues(t *testing.T) {
	t.Parallel()
	spec := example()
	spec.NICs[1].Network = `a"/><b>&`
	_, domain := defined(t, spec, emulation{amd64, "qemu"})
	assert.Equal(t, spec.NICs[1].Network, domain.Devices.Interfaces[1].Source.Network.Network)
}

func TestOnlyTheMarkedDomainIsOwned(t *testing.T) {
	t.Parallel()
	ref := example().OwnerRef
	_, domain := defined(t, example(), emulation{amd64, "qemu"})
	marked := &domainInfo{Definition: *domain}
	assert.Equal(t, plan.Owned, marked.presence(ref))
	assert.Equal(t, plan.Foreign, marked.presence(OwnerRef{Owner: "twin", Name: ref.Name}))
	assert.Equal(t, plan.Foreign, marked.presence(OwnerRef{Owner: ref.Owner, Name: "clone"}))
	assert.Equal(t, plan.Foreign, new(domainInfo).presence(ref))
	assert.Equal(t, plan.Absent, (*domainInfo)(nil).presence(ref))
}

func TestWhichChangesRestartADomain(t *testing.T) {
	t.Parallel()
	_, before := defined(t, example(), emulation{amd64, "kvm"})
	restarts := func(change func(*Spec)) bool {
		spec := example()
		change(&spec)
		_, after := defined(t, spec, emulation{amd64, "kvm"})
		return fingerprint(before) != fingerprint(after)
	}
	assert.False(t, restarts(func(s *Spec) { s.Autostart = true }))
	for name, change := range map[string]func(*Spec){
		"cores":     func(s *Spec) { s.Cores++ },
		"memory":    func(s *Spec) { s.Memory++ },
		"firmware":  func(s *Spec) { s.UEFI = true },
		"boot disk": func(s *Spec) { s.DiskGeneration++ },
		"disks":     func(s *Spec) { s.DataDisks = nil },
		"bridge":    func(s *Spec) { s.NICs[0].Bridge = "br1" },
		"network":   func(s *Spec) { s.NICs[1].Network = "other" },
		"VLAN":      func(s *Spec) { s.NICs[0].VLAN++ },
		"DNS":       func(s *Spec) { s.DNS = nil },
	} {
		assert.True(t, restarts(change), name)
	}
}

func TestKVMIsUsedWhereTheHostOffersIt(t *testing.T) {
	t.Parallel()
	engine := func(domains string) (string, error) {
		var host libvirtxml.Caps
		require.NoError(t, host.Unmarshal(`<capabilities><host><cpu><arch>x86_64</arch></cpu></host>
			<guest><os_type>hvm</os_type><arch name="i686"><domain type="kvm"/></arch></guest>
			<guest><os_type>hvm</os_type><arch name="x86_64">`+domains+`</arch></guest></capabilities>`))
		p, err := emulationOf(host)
		return p.engine, err
	}
	for domains, want := range map[string]string{
		`<domain type="qemu"/>`:                     "qemu",
		`<domain type="qemu"/><domain type="kvm"/>`: "kvm",
		`<domain type="kvm"/><domain type="qemu"/>`: "kvm",
	} {
		got, err := engine(domains)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := engine("")
	assert.ErrorContains(t, err, "install QEMU")
}
