#!/bin/sh
# Boots a guest. It runs as the first process of new PID, mount and network namespaces, in the
# guest's directory, with its cgroups as arguments and the lab's network on file descriptor 3.
set -eu
umask 022
: "${vmid:?}" "${layers:?}" "${disk:?}" "${programs:?}" "${agent:?}" "${nics?}"

for cgroup; do
	echo 0 >"$cgroup/cgroup.procs"
done
mount -t proc proc /proc
# nspawn keeps files in /run by machine name, and other labs use the same names.
mount -t tmpfs tmpfs /run

outside() { nsenter --net=/proc/1/fd/3 "$@"; }

# flush_neighbours empties the neighbour table of a bridge. ip lists the entries and then deletes them.
# It fails if an entry is gone by then, which happens when two guests start at once. It may not have
# deleted the other entries, so it has to run again.
flush_neighbours() {
	until error=$(outside ip neighbour flush dev "$1" 2>&1); do
		if [ "$error" != "Failed to send flush request: No such file or directory" ]; then
			echo "$error" >&2
			return 1
		fi
	done
}

printf %s "$nics" | while read -r bridge port name mac; do
	outside ip link add "$bridge" up type bridge 2>/dev/null || true
	outside ip link add "$port" up master "$bridge" type veth peer name "$name" address "$mac" netns 1
	# The guest's address may have had another MAC a moment ago.
	flush_neighbours "$bridge"
done
exec 3<&-

# A volatile overlay skips every sync, and must be given a new work directory each time.
rm -rf "$disk/work"
mkdir -p root "$disk/work"
mount -t overlay -o "lowerdir=$layers,upperdir=$disk/files,workdir=$disk/work,index=off,volatile" overlay root

set --
if "$agent"; then
	set -- --bind=/dev/null:/dev/virtio-ports/org.qemu.guest_agent.0
fi
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_NSPAWN_LOCK=0 SYSTEMD_NSPAWN_TMPFS_TMP=0
exec systemd-nspawn --boot --quiet --directory=root --machine="vm$vmid" --hostname=ubuntu \
	--register=no --keep-unit --settings=no --console=read-only \
	--resolv-conf=off --timezone=off --link-journal=no \
	--capability=CAP_NET_ADMIN --system-call-filter='@keyring bpf' \
	--bind="$disk/containerd:/var/lib/containerd" \
	--bind-ro="$programs:/opt/lab/bin" \
	--bind-ro="$PWD/cidata:/run/lab/cidata" \
	--bind-ro="$PWD/drives:/run/lab/drives" \
	"$@"
