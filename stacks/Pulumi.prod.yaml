# Three servers on three hosts behind a virtual IP, and three agents.
# Add the token with: pulumi config set --secret --path proxmox.apiToken
config:
  k3s:proxmox:
    endpoints: [https://pve1.home.arpa:8006, https://pve2.home.arpa:8006, https://pve3.home.arpa:8006]
    hosts: [pve1, pve2, pve3]
    datastore: local-lvm
  k3s:networks:
    lan: {bridge: vmbr0, cidr: 192.168.1.0/24, gateway: 192.168.1.1, dns: [192.168.1.1]}
  k3s:templates:
    ubuntu:
      vmId: 9000
      release: "24.04"
      buildAddress: 192.168.1.49
      copies: {pve2: 9001, pve3: 9002}
      packages: [nfs-common, open-iscsi]
      k3s: {version: v1.36.4+k3s1, images: true}
  k3s:cluster:
    name: prod
    version: v1.36.4+k3s1
    protect: true
    api: {vip: 192.168.1.50}
    pools:
      server:
        role: server
        count: 3
        firstAddress: 192.168.1.51
        firstVmId: 151
        taints: ["CriticalAddonsOnly=true:NoExecute"]
      worker:
        role: agent
        count: 3
        firstAddress: 192.168.1.61
        firstVmId: 161
        cores: 4
        memory: 8GiB
        disk: 40GiB
