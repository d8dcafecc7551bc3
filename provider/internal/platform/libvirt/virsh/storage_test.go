package virsh

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	bootName = "proxk3s_abc_node-1_boot_1.qcow2"
	dataName = "proxk3s_abc_node-1_data_data.qcow2"
)

func volumeXML(name string, sizeGiB int64) string {
	return fmt.Sprintf(`<volume><name>%[1]s</name><capacity unit="bytes">%[2]d</capacity>`+
		`<target><path>/images/%[1]s</path></target></volume>`, name, sizeGiB*gib)
}

func TestLayoutRefusesWhatWouldLoseData(t *testing.T) {
	t.Parallel()
	for says, test := range map[string]struct {
		exists string
		change func(*Spec)
	}{
		"cannot shrink to 10 GiB":          {exists: volumeXML(bootName, 11)},
		"cannot move to pool big":          {exists: volumeXML(dataName, 20)},
		"at least 3 GiB":                   {change: func(s *Spec) { s.Disk = 2 }},
		"not in pool default; put it back": {change: func(s *Spec) { s.Base = "" }},
		"no active storage pool gone":      {change: func(s *Spec) { s.DataDisks[0].Pool = "gone" }},
		"merge any snapshot": {exists: `<found><domain><devices>
			<disk type="file"><source file="/images/proxk3s_abc_node-1_boot_1.monday"/></disk>
			</devices></domain></found>`},
	} {
		spec := example()
		if test.change != nil {
			test.change(&spec)
		}
		_, err := hostWith(t, test.exists).layOut(spec)
		assert.ErrorContains(t, err, says)
	}
}

func TestABootDiskNeedsItsBaseOnlyOnce(t *testing.T) {
	t.Parallel()
	spec := example()
	l, err := hostWith(t, "").layOut(spec)
	require.NoError(t, err)
	definition, err := l.disks[0].definition("qcow2")
	require.NoError(t, err)
	assert.Contains(t, definition, "<path>/images/base.qcow2</path>")
	assert.Contains(t, definition, "<mode>0600</mode>")

	spec.Base = ""
	l, err = hostWith(t, volumeXML(bootName, 5)).layOut(spec)
	require.NoError(t, err)
	assert.Equal(t, volume{pool: "default", path: "/images/" + bootName, size: 10 * gib, current: 5 * gib}, l.disks[0])
}

func TestBadSpecsAreRefusedBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	require.NoError(t, example().check())
	for says, change := range map[string]func(*Spec){
		"the owner":           func(s *Spec) { s.OwnerRef.Owner = "" },
		"the name":            func(s *Spec) { s.OwnerRef.Name = "node_data" },
		"above zero":          func(s *Spec) { s.Disk = 0 },
		"a host key":          func(s *Spec) { s.HostPrivateKey = "" },
		"not a MAC":           func(s *Spec) { s.NICs[0].MAC = "5254.0000.000a" },
		"either a bridge":     func(s *Spec) { s.NICs[0].Network = "default" },
		"a serial of its own": func(s *Spec) { s.DataDisks = append(s.DataDisks, s.DataDisks[0]) },
	} {
		spec := example()
		change(&spec)
		assert.ErrorContains(t, Host{}.Ensure(t.Context(), spec), says)
	}
}
