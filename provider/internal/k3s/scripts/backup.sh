# shellcheck shell=bash disable=SC2154 # snapshots.sh comes first.
# Takes a snapshot of etcd, prints it, and deletes it.
save --name backup --etcd-s3=false || fail "$output"
[[ $output =~ Snapshot\ ([^ ]+)\ saved ]] || fail "K3s named no snapshot: $output"
name=${BASH_REMATCH[1]}
trap 'k3s etcd-snapshot delete --etcd-s3=false "$name" >/dev/null 2>&1 || rm -f "$folder/$name"' EXIT
cat "$folder/$name"
