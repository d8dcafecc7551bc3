# One server, which runs the workloads too. Raise count to 3 when it should survive a failure.
# Add the token with: pulumi config set --secret --path proxmox.apiToken
config:
  k3s:proxmox:
    endpoints: [https://pve1.home.arpa:8006]
    hosts: [pve1]
    datastore: local-lvm
  k3s:networks:
    lan: {bridge: vmbr0, cidr: 192.168.1.0/24, gateway: 192.168.1.1, dns: [192.168.1.1]}
  k3s:templates:
    ubuntu: {vmId: 9010, release: "24.04", buildAddress: 192.168.1.48}
  k3s:cluster:
    name: dev
    version: v1.36.4+k3s1
    pools:
      server: {role: server, count: 1, firstAddress: 192.168.1.81, firstVmId: 181}
