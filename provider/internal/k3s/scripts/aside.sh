# shellcheck shell=bash disable=SC2034 # The script that follows reads the paths.
# Defines the functions with which a node sets its cluster's data aside for a restore. Other scripts follow it.
# Each restore has a generation, called epoch here, which is the time when it began.
# Each function can be interrupted and run again.
epoch=/var/lib/proxk3s/epoch restore=/var/lib/proxk3s/restore
data=/var/lib/rancher/k3s aside=/var/lib/rancher/k3s/before-restore

number_in() { cat "$1" 2>/dev/null || echo 0; }

# cluster_files lists the paths below the working folder that tie K3s to its cluster. Images, snapshots and volumes are
# not among them.
cluster_files() {
	local path
	for path in server/{db/etcd,db/reset-flag,tls,cred,token,agent-token,node-token} \
		agent/*.{crt,key,kubeconfig} agent/etc/*load-balancer.json; do
		[[ ! -e $path && ! -L $path ]] || echo "$path"
	done
}

# move_cluster FROM TO moves those paths to another folder. It overwrites nothing.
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

# prune PATH... deletes old data that restores have kept. Each path ends in a restore generation. It keeps the last two
# restores, the first of the last day, and the first of the last 30 days. Of several tries in a row, it is the first
# that replaced the real data.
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

# enter EPOCH records that the node has this restore generation. After that, the restore cannot be undone.
enter() {
	echo "$1" | put $epoch 644
	prune "$aside"/*
	prune "${folder:-$data/server/db/snapshots}"/before-restore-*
}
