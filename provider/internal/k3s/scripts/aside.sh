# shellcheck shell=bash disable=SC2034 # The script that follows reads the paths.
epoch=/var/lib/proxk3s/epoch aside=/var/lib/rancher/k3s/before-restore

# set_aside makes a stopped K3s forget its cluster. Its images, snapshots and volumes stay.
set_aside() (
	cd /var/lib/rancher/k3s 2>/dev/null || exit 0
	shopt -s nullglob
	rm -rf $aside
	for path in server/{db/etcd,db/reset-flag,tls,cred,token,agent-token,node-token} agent/*.{crt,key,kubeconfig} agent/etc/*load-balancer.json; do
		[[ -e $path || -L $path ]] || continue
		(umask 077 && mkdir -p "$aside/${path%/*}")
		mv "$path" "$aside/$path"
	done
)
