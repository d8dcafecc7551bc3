# shellcheck shell=bash disable=SC2154 # snapshots.sh comes first.
# Saves etcd on this server. K3s never prunes snapshots that were asked for, so this keeps the last five.
# Without its bucket K3s saves nothing at all, and the bucket may have died with the server that is to be replaced.
flags=()
if ! save --name proxk3s; then
	flags=(--etcd-s3=false)
	save --name proxk3s "${flags[@]}" || fail "$said"
	echo local
elif grep -qx 'etcd-s3: true' /etc/rancher/k3s/config.yaml && [[ $said != *saved*saved* ]]; then
	echo local # It says so once for each copy, and nothing of an upload that failed.
fi
# The flag is spelt as in config.yaml, since K3s refuses two spellings of it at once.
k3s etcd-snapshot prune --name proxk3s --etcd-snapshot-retention 5 "${flags[@]}" >&2 || true
