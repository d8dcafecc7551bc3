name: k3s
description: A K3s cluster on Proxmox VE
runtime: go
stackConfigDir: stacks
plugins:
  providers:
    - name: proxk3s
      path: provider/cmd/pulumi-resource-proxk3s
