package virsh

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// fakeHost has one pool and at most one domain. It answers for this package's scripts.
type fakeHost struct {
	domain  *libvirtxml.Domain
	running bool
	// volumes has each one's size in GiB.
	volumes map[string]int64
	starts  int
	// killAt, if above zero, counts down with each script. The script that reaches zero fails without running.
	killAt int
}

var errKilled = errors.New("killed")

func (f *fakeHost) Try(_ context.Context, script ssh.Script, in ssh.Values) (string, error) {
	script = script[len(commonScript):]
	if script != powerScript { // A failed powerScript is tried again at once.
		f.killAt--
		if f.killAt == 0 {
			return "", errKilled
		}
	}
	switch script {
	case inspectScript:
		return f.inspect(in)
	case findScript:
		return f.inspect(ssh.Values{"prefix": "none"})
	case defineScript:
		f.domain = &libvirtxml.Domain{}
		return "", f.domain.Unmarshal(in["xml"])
	case undefineScript:
		f.domain = nil
	case powerScript:
		f.running = false
		return shutOff, nil
	case startScript:
		f.running, f.starts = true, f.starts+1
	case createScript, seedScript:
		var v libvirtxml.StorageVolume
		err := v.Unmarshal(in["xml"])
		f.volumes[v.Name] = int64(wholeGiB(v.Capacity.Value))
		return "", err
	case discardScript:
		for file := range strings.SplitSeq(in["paths"], "\n") {
			if !slices.Contains(f.attached(), path.Base(file)) {
				delete(f.volumes, path.Base(file))
			}
		}
	}
	return "", nil
}

func (f *fakeHost) inspect(in ssh.Values) (text string, err error) {
	if f.domain != nil {
		text, err = f.domain.Marshal()
		text = "<found><state>" + map[bool]string{true: running, false: shutOff}[f.running] +
			"</state>" + text + "</found>"
	}
	for name, size := range f.volumes {
		if strings.HasPrefix(name, in["prefix"]) || name == in["base"] {
			text += volumeXML(name, size)
		}
	}
	return text + `<pool><name>default</name><target><path>/images</path></target></pool>
		<capabilities><host><cpu><arch>x86_64</arch></cpu></host>
		<guest><os_type>hvm</os_type><arch name="x86_64"><domain type="kvm"/></arch></guest></capabilities>`, err
}

func (f *fakeHost) attached() (names []string) {
	if f.domain != nil {
		for _, disk := range f.domain.Devices.Disks {
			names = append(names, path.Base(sourceOf(disk)))
		}
	}
	return names
}

const (
	seedName     = "proxk3s_abc_node-1_seed.iso"
	carryName    = "proxk3s_abc_node-1_carry.qcow2"
	nextBootName = "proxk3s_abc_node-1_boot_2.qcow2"
	copyName     = "proxk3s_abc_node-1_data_data-clone.qcow2"
	theirs       = `<app:notes xmlns:app="https://example.org/app"><app:text>theirs</app:text></app:notes>`
)

// editedByHand creates a domain, and then adds a disk, a display and metadata as a user would.
// The pool also has a copy of its data disk.
func editedByHand(t *testing.T) (*fakeHost, Host, Spec) {
	fake := &fakeHost{volumes: map[string]int64{"base.qcow2": 3, copyName: 20}}
	host, spec := Host{Runner: fake}, example()
	spec.DataDisks[0].Pool, spec.Record = "", `{"first": "<"}`
	require.NoError(t, host.Ensure(t.Context(), spec))
	devices := fake.domain.Devices
	devices.Disks = append(devices.Disks, virtioDisk(3, volume{path: "/elsewhere/mine.qcow2"}, "qcow2"))
	devices.Graphics = []libvirtxml.DomainGraphic{{VNC: &libvirtxml.DomainGraphicVNC{}}}
	fake.domain.Metadata.XML += theirs
	return fake, host, spec
}

func TestWhatWasAddedByHandRestartsNothingAndStays(t *testing.T) {
	t.Parallel()
	fake, host, spec := editedByHand(t)
	require.NoError(t, host.Ensure(t.Context(), spec))
	assert.Equal(t, 1, fake.starts)

	spec.DataDisks = append(spec.DataDisks, Disk{Serial: "more", GiB: 1})
	require.NoError(t, host.Ensure(t.Context(), spec))
	targets := map[string]string{}
	for _, disk := range fake.domain.Devices.Disks {
		targets[disk.Target.Dev] = path.Base(sourceOf(disk))
	}
	assert.Equal(t, map[string]string{
		"vda": bootName, "vdb": dataName, "vdc": "proxk3s_abc_node-1_data_more.qcow2",
		"vdd": "mine.qcow2", "vde": seedName,
	}, targets)
	assert.Len(t, fake.domain.Devices.Graphics, 1)
	assert.Equal(t, 1, strings.Count(fake.domain.Metadata.XML, theirs))
	assert.Equal(t, 1, strings.Count(fake.domain.Metadata.XML, "<record"))
}

func TestARebuildReplacesTheBootDiskAloneWhereverItIsKilled(t *testing.T) {
	t.Parallel()
	for n, killed := 1, true; killed; n++ {
		fake, host, spec := editedByHand(t)
		first := spec.Record
		spec.DiskGeneration, spec.Record = 2, "second"
		require.ErrorContains(t, host.Ensure(t.Context(), spec), "was not touched")

		fake.killAt, spec.Replace = n, true
		killed = errors.Is(host.Ensure(t.Context(), spec), errKilled)
		fake.killAt = 0
		domain, err := host.Find(t.Context(), spec.OwnerRef)
		require.NoError(t, err)
		require.Equal(t, map[int]string{1: first, 2: "second"}[domain.DiskGeneration], domain.Record,
			"the record is that of the boot disk")
		spec.Replace = domain.DiskGeneration == 1
		if spec.Replace {
			require.Contains(t, fake.volumes, bootName)
		}

		require.NoError(t, host.Ensure(t.Context(), spec))
		require.True(t, fake.running)
		require.ElementsMatch(t, []string{nextBootName, dataName, seedName, "mine.qcow2"}, fake.attached())
		require.ElementsMatch(t, []string{nextBootName, dataName, seedName, copyName, "base.qcow2"},
			slices.Collect(maps.Keys(fake.volumes)))
	}
}

func TestACarryDiskOutlastsARebuildAndGoesAlone(t *testing.T) {
	t.Parallel()
	fake, host, spec := editedByHand(t)
	for _, size := range []int{2, 5} {
		require.NoError(t, host.AddCarryDisk(t.Context(), spec.OwnerRef, "default", size))
	}
	spec.DiskGeneration, spec.Replace = 2, true
	require.NoError(t, host.Ensure(t.Context(), spec))
	assert.ElementsMatch(t, []string{nextBootName, dataName, seedName, "mine.qcow2", carryName}, fake.attached())
	assert.EqualValues(t, 5, fake.volumes[carryName])
	domain, err := host.Find(t.Context(), spec.OwnerRef)
	require.NoError(t, err)
	assert.True(t, domain.Carries)
	assert.Equal(t, []string{"/elsewhere/mine.qcow2"}, domain.OtherDisks)

	require.NoError(t, host.DropCarryDisk(t.Context(), spec.OwnerRef))
	assert.ElementsMatch(t, []string{nextBootName, dataName, seedName, "mine.qcow2"}, fake.attached())
	assert.NotContains(t, fake.volumes, carryName)
}

func TestADomainThatWasUndefinedGetsItsCarryDiskBack(t *testing.T) {
	t.Parallel()
	fake, host, spec := editedByHand(t)
	require.NoError(t, host.AddCarryDisk(t.Context(), spec.OwnerRef, "default", 2))
	fake.domain = nil
	require.NoError(t, host.Ensure(t.Context(), spec))
	assert.Contains(t, fake.attached(), carryName)
}

func TestARemovalDeletesOnlyWhatWasMadeWhereverItIsKilled(t *testing.T) {
	t.Parallel()
	for n, killed := 1, true; killed; n++ {
		fake, host, spec := editedByHand(t)
		fake.killAt = n
		kept, err := host.Delete(t.Context(), spec.OwnerRef, nil)
		killed = errors.Is(err, errKilled)
		if killed {
			_, err = host.Delete(t.Context(), spec.OwnerRef, []string{"data"})
		} else {
			assert.Equal(t, []string{"/elsewhere/mine.qcow2", "/images/" + copyName}, kept)
		}
		require.NoError(t, err)
		require.Nil(t, fake.domain)
		require.ElementsMatch(t, []string{copyName, "base.qcow2"}, slices.Collect(maps.Keys(fake.volumes)))
	}
}
