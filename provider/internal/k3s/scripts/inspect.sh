# shellcheck shell=bash
# Prints the version of K3s on this node, and then its certificates.
shopt -s nullglob
k3s --version
cat /dev/null /var/lib/rancher/k3s/{agent,server/tls,server/tls/etcd}/*.crt
