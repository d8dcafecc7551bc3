# The offline lab: `bin/lab run -- pulumi up`. The lab adds its API token and CA to a temporary copy of this file.
config:
  k3s:proxmox:
    endpoints: [https://10.99.0.11:8006, https://10.99.0.12:8006]
    hosts: [pve1, pve2]
    datastore: local-lvm
  k3s:networks:
    lan: {bridge: vmbr0, cidr: 10.99.0.0/24, gateway: 10.99.0.1, dns: [10.99.0.1]}
  k3s:templates:
    ubuntu: {vmId: 9000, release: "24.04", buildAddress: 10.99.0.49, mirror: "http://10.99.0.1:8080/ubuntu"}
  k3s:cluster:
    name: lab
    version: v1.34.3+k3s1
    mirror: http://10.99.0.1:8080/k3s
    pools:
      server: {role: server, count: 1, firstAddress: 10.99.0.51, firstVmId: 151}
      worker: {role: agent, count: 2, firstAddress: 10.99.0.61, firstVmId: 161}
