# shellcheck shell=bash
# Sets `folder` and defines `save`, for a script that it is put in front of.
folder=$(sed -n 's/^etcd-snapshot-dir: //p' /etc/rancher/k3s/config.yaml 2>/dev/null || true)
: "${folder:=/var/lib/rancher/k3s/server/db/snapshots}"

# save FLAG... leaves what K3s said in `said`. It waits out a scheduled snapshot, of which K3s tells only by an error's ID.
save() {
	local deadline=$((SECONDS + 120))
	until said=$(k3s etcd-snapshot save "$@" 2>&1); do
		[[ $said == *'error ID'* && $SECONDS -lt $deadline ]] || return 1
		sleep 1
	done
	# When etcd cannot be saved, as on a full disk, K3s only logs that.
	[[ $said == *Snapshot*saved* ]] || { said+="K3s saved no snapshot; see that $folder has room" && return 1; }
}
