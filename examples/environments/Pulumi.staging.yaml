# Clones the template of Pulumi.templates.yaml. Destroying this stack keeps the template.
config:
  k3s:proxmox:
    endpoints: [https://192.168.1.11:8006]
    hosts: [pve1]
    datastore: local-lvm
  k3s:networks:
    lan: {cidr: 192.168.1.0/24, gateway: 192.168.1.1}
  k3s:templates:
    ubuntu: {existingVmId: 9000}
  k3s:cluster:
    name: staging
    version: v1.36.4+k3s1
    mirror: https://github.com/k3s-io/k3s/releases/download
    pools:
      server: {role: server, count: 1, firstAddress: 192.168.1.71, firstVmId: 171}
