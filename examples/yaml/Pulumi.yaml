name: example
description: A template and a cluster, in Pulumi YAML
runtime: yaml

config:
  apiToken: {type: string, secret: true} # pulumi config set --secret apiToken

variables:
  # Keep the token out of variables: it would make the whole variable a secret, which the components refuse.
  endpoints: [https://192.168.1.11:8006]
  networks:
    lan: {cidr: 192.168.1.0/24, gateway: 192.168.1.1}

resources:
  ubuntu:
    type: proxk3s:UbuntuTemplate
    properties:
      proxmox:
        endpoints: ${endpoints}
        apiToken: ${apiToken}
        hosts: [pve1]
        datastore: local-lvm
      networks: ${networks}
      template: {vmId: 9000, buildAddress: 192.168.1.49, mirror: "https://cloud-images.ubuntu.com"}

  home:
    type: proxk3s:K3sCluster
    properties:
      proxmox:
        endpoints: ${endpoints}
        apiToken: ${apiToken}
        hosts: [pve1]
        datastore: local-lvm
      networks: ${networks}
      templates:
        ubuntu:
          existingVmId: ${ubuntu.vmId}
      cluster:
        name: home
        version: v1.36.4+k3s1
        mirror: https://github.com/k3s-io/k3s/releases/download
        pools:
          server: {role: server, count: 3, firstAddress: 192.168.1.51, firstVmId: 151, memory: 4GiB}

outputs:
  kubeconfig: ${home.kubeconfig}
  nodes: ${home.nodes}
