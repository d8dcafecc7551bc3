# shellcheck shell=bash
# Saves etcd on this server. K3s never prunes snapshots that were asked for, so this keeps the last five.
k3s etcd-snapshot save --name proxk3s
# The flag is spelt as in config.yaml, since K3s refuses two spellings of it at once.
k3s etcd-snapshot prune --name proxk3s --etcd-snapshot-retention 5
