package pve

import (
	"crypto/sha1"
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSeed(t *testing.T) {
	c := withClone(t, Config{Nameservers: []string{"10.0.0.53", "10.0.0.54"}, SearchDomain: "host.test"})
	c.must("POST " + clone + "/status/stop")
	c.must("PUT "+clone+"/config", "ciuser=ubuntu", "cipassword=$6$salt$hash", "sshkeys="+url.PathEscape(testKey+"\n"),
		"searchdomain=lab.test", "net0=virtio=BC:24:11:00:00:0A,bridge=vmbr0,tag=7",
		"net1=virtio=BC:24:11:00:00:0B,bridge=vmbr1",
		"ipconfig0=ip=10.0.0.5/22,gw=10.0.0.1,ip6=fd00::5/64", "ipconfig1=ip=dhcp")
	c.must("POST " + clone + "/status/start")

	user := `#cloud-config
hostname: node
manage_etc_hosts: true
fqdn: node.lab.test
user: ubuntu
password: $6$salt$hash
ssh_authorized_keys:
  - ` + testKey + `
chpasswd:
  expire: False
users:
  - default
package_upgrade: true
`
	network := `version: 1
config:
    - type: physical
      name: eth0
      mac_address: 'bc:24:11:00:00:0a'
      subnets:
      - type: static
        address: '10.0.0.5'
        netmask: '255.255.252.0'
        gateway: '10.0.0.1'
      - type: static6
        address: 'fd00::5/64'
    - type: physical
      name: eth1
      mac_address: 'bc:24:11:00:00:0b'
      subnets:
      - type: dhcp4
    - type: nameserver
      address:
      - '10.0.0.53'
      - '10.0.0.54'
      search:
      - 'lab.test'
`
	boot, _ := c.guests.Boot(101)
	require.Equal(t, map[string]string{
		"user-data": user, "network-config": network,
		"meta-data": fmt.Sprintf("instance-id: %x\n", sha1.Sum([]byte(user+network))),
	}, boot.Seed)
	require.Equal(t, []NIC{{"BC:24:11:00:00:0A", "vmbr0", 7}, {"BC:24:11:00:00:0B", "vmbr1", 0}}, boot.NICs)
}

// The hashes are from openssl passwd -5 -salt saltsalt.
func TestSHA256Crypt(t *testing.T) {
	for password, want := range map[string]string{
		"hunter2": "$5$saltsalt$OIdfjX.u4Y3SJ4I2bX8w5BMf1VAUhHABNUirScDzZi3",
		"a password that is longer than one digest": "$5$saltsalt$Ar7gn7ltF0jzyxwp47tfl516i6.PV7UeiWi4IVa.zs4",
	} {
		require.Equal(t, want, sha256Crypt([]byte(password), []byte("saltsalt")))
	}
}
