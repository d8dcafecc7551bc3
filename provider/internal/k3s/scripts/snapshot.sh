# shellcheck shell=bash
# Saves etcd on this server. K3s never prunes snapshots that were asked for, so this keeps the last five.
k3s etcd-snapshot save --name proxk3s
k3s etcd-snapshot prune --name proxk3s --snapshot-retention 5
