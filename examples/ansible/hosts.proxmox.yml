# Ansible's own Proxmox plugin, which groups the VMs by their tags without Pulumi's state.
# It reads PROXMOX_URL, PROXMOX_USER, PROXMOX_TOKEN_ID and PROXMOX_TOKEN_SECRET.
plugin: community.proxmox.proxmox
want_facts: true
exclude_nodes: true
keyed_groups:
  - key: proxmox_tags_parsed | default([])
    separator: ""
