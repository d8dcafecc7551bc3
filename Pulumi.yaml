name: k3s
description: A K3s cluster on Proxmox VE
runtime:
  name: go
  options:
    buildTarget: bin/from-source/program # Kept, so that it is linked only after a change.
stackConfigDir: stacks
plugins:
  providers:
    - name: proxk3s
      path: provider/cmd/pulumi-resource-proxk3s
