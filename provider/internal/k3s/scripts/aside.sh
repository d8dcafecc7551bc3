# shellcheck shell=bash disable=SC2034 # The script that follows reads the paths.
# Defines how a node leaves one cluster's data for a restored one's, for a script that it is put in front of.
# Each restore has a number, its epoch, which is the time when it began. Each function can be cut off and run again.
epoch=/var/lib/proxk3s/epoch restore=/var/lib/proxk3s/restore data=/var/lib/rancher/k3s aside=/var/lib/rancher/k3s/before-restore

number_in() { cat "$1" 2>/dev/null || echo 0; }

# cluster_files lists what ties K3s to its cluster, below the working folder. Images, snapshots and volumes do not.
cluster_files() {
	local path
	for path in server/{db/etcd,db/reset-flag,tls,cred,token,agent-token,node-token} \
		agent/*.{crt,key,kubeconfig} agent/etc/*load-balancer.json; do
		[[ ! -e $path && ! -L $path ]] || echo "$path"
	done
}

# move_cluster FROM TO overwrites nothing.
move_cluster() (
	cd "$1" 2>/dev/null || exit 0
	umask 077
	for path in $(cluster_files); do
		mkdir -p "$2/${path%/*}"
		mv --backup=numbered --no-target-directory "$path" "$2/$path"
	done
)

# set_aside EPOCH makes a stopped K3s forget its cluster.
set_aside() {
	move_cluster $data "$aside/$1"
	[[ ! -d $data ]] || sync --file-system $data
}

# prune PATH... bounds what restores keep, given paths that end in epochs. It spares the last two restores, and the first
# of the last day and of the last 30: of several tries in a row, it is the first that displaced the real data.
prune() {
	local epochs span first each path
	mapfile -t epochs < <(printf '%s\n' "$@" | sed -nE 's/.*[-/]([0-9]+)(\.zip)?$/\1/p' | sort -rnu)
	local kept=" ${epochs[*]:0:2} "
	for span in 86400 2592000; do
		first=
		for each in "${epochs[@]}"; do
			((epochs[0] - each > span)) || first=$each
		done
		kept+="$first "
	done
	for path; do
		[[ ! $path =~ [-/]([0-9]+)(\.zip)?$ || $kept == *" ${BASH_REMATCH[1]} "* ]] || rm -rf --one-file-system "$path"
	done
}

# enter EPOCH is the point of no return.
enter() {
	echo "$1" | put $epoch 644
	prune "$aside"/*
	prune "${folder:-$data/server/db/snapshots}"/before-restore-*
}
