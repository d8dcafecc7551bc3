# shellcheck shell=bash disable=SC2154 # The line before this script sets `folder`.
# Takes a snapshot of etcd, prints it, and deletes it.
said=$(k3s etcd-snapshot save --name backup --etcd-s3=false 2>&1) || fail "$said"
[[ $said =~ Snapshot\ ([^ ]+)\ saved ]] || fail "K3s named no snapshot: $said"
name=${BASH_REMATCH[1]}
trap 'k3s etcd-snapshot delete --etcd-s3=false "$name" >/dev/null 2>&1 || rm -f "$folder/$name"' EXIT
cat "$folder/$name"
