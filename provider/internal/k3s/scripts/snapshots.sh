# shellcheck shell=bash
# Sets `folder` to the snapshot folder, and defines `save`. Other scripts follow it.
folder=$(sed -n 's/^etcd-snapshot-dir: //p' /etc/rancher/k3s/config.yaml 2>/dev/null || true)
: "${folder:=/var/lib/rancher/k3s/server/db/snapshots}"

# save FLAG... takes a snapshot, and leaves the output of K3s in `output`. It tries again while a scheduled snapshot is
# running, which K3s reports only as an error ID.
save() {
	local deadline=$((SECONDS + 120))
	until output=$(k3s etcd-snapshot save "$@" 2>&1); do
		[[ $output == *'error ID'* && $SECONDS -lt $deadline ]] || return 1
		sleep 1
	done
	# When etcd cannot be saved, as on a full disk, K3s logs the error but does not fail.
	[[ $output == *Snapshot*saved* ]] || { output+="K3s saved no snapshot; see that $folder has room" && return 1; }
}
