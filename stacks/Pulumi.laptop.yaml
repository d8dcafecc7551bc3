# A cluster on this Linux machine, with no Proxmox. It needs libvirt's network and storage pool named "default",
# and your user must be in the group libvirt. See docs/libvirt.md.
config:
  k3s:libvirt:
    local: {uri: "qemu:///system"}
  k3s:networks:
    default: {libvirtNetwork: default, cidr: 192.168.122.0/24, gateway: 192.168.122.1}
  k3s:templates:
    ubuntu: {release: "24.04"}
  k3s:cluster:
    name: laptop
    version: v1.36.4+k3s1
    pools:
      server: {role: server, count: 1, firstAddress: 192.168.122.51, memory: 2GiB}
      worker: {role: agent, count: 2, firstAddress: 192.168.122.61, memory: 2GiB}
