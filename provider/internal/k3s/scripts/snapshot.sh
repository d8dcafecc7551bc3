# shellcheck shell=bash disable=SC2154 # snapshots.sh comes first.
# Saves an etcd snapshot on this server. K3s never prunes on-demand snapshots, so this script keeps only the last five.
# If K3s cannot reach its bucket, it saves nothing at all. The bucket may have died with the server that is to be
# replaced, so the script then saves a local snapshot, and prints "local".
flags=()
if ! save --name proxk3s; then
	flags=(--etcd-s3=false)
	save --name proxk3s "${flags[@]}" || fail "$output"
	echo local
elif grep -qx 'etcd-s3: true' /etc/rancher/k3s/config.yaml && [[ $output != *saved*saved* ]]; then
	echo local # K3s says "saved" once for each copy, and does not report a failed upload.
fi
# The flag has the same spelling as in config.yaml, because K3s refuses two spellings of it at once.
k3s etcd-snapshot prune --name proxk3s --etcd-snapshot-retention 5 "${flags[@]}" >&2 || true
