# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Defines the functions that take ${in[paths]} from one boot disk to the next. Other scripts follow it.
alone
cd /
device=/dev/disk/by-id/virtio-${in[serial]}
complete=/var/lib/proxk3s/has-volumes
options=(--numeric-owner --xattrs --xattrs-include='*' --acls --blocking-factor=256)

# Data disks stay as they are. A path that is a link is taken together with what it leads to.
mounts=() paths=()
for disk in /dev/disk/by-id/virtio-data-*; do
	[[ -b $disk ]] || continue
	mapfile -t -O ${#mounts[@]} mounts < <(findmnt --first-only --noheadings --output TARGET --source "$disk")
done
on_data_disk() {
	local mount
	for mount in "${mounts[@]}"; do
		[[ $1/ != "$mount"/* ]] || return 0
	done
	return 1
}
find_paths() {
	local path
	while IFS= read -r path; do
		[[ -e $path ]] || continue
		[[ ! -L $path ]] || on_data_disk "$path" || paths+=("${path#/}")
		path=$(realpath "$path")
		on_data_disk "$path" || [[ -d $path && -z $(ls -A "$path") ]] || paths+=("${path#/}")
	done <<<"${in[paths]}"
}

archive() {
	local mount excluded=()
	for mount in "${mounts[@]}"; do
		excluded+=("--exclude=${mount#/}")
	done
	tar --create --sparse --anchored --no-wildcards "${excluded[@]}" "$@" -- "${paths[@]}"
}

await_device() {
	local deadline=$((SECONDS + 30))
	until [[ -b $device ]]; do
		((SECONDS < deadline)) || fail "there is no $device; let its VM hotplug disks, under Options in Proxmox"
		sleep 0.2
	done
}

# Each file takes up to 2 KiB for its headers. K3s still runs, so files may vanish.
measure() {
	find_paths
	((${#paths[@]})) || { echo 0 && return; }
	{ find "${paths[@]}" -printf '%b\n' 2>/dev/null || true; } |
		awk '{ sum += $1 * 512 + 2048 } END { printf "%.0f\n", sum }'
}

pack() {
	find_paths
	await_device
	archive "${options[@]}" --file="$device"
	sync "$device"
	tar --compare "${options[@]}" --file="$device" >&2 ||
		fail "something still writes to these files; stop it, and run again"
}

# claim notes that this boot disk has the folders, so that no copy is ever unpacked over them. The note has the
# machine-id, since a template that somebody made from a node would pass it on.
claim() { put $complete 644 </etc/machine-id && sync ${complete%/*}; }

unpack() {
	if [[ -z ${in[unused]-} && -e $complete ]]; then
		! cmp -s /etc/machine-id $complete || return 0
		fail "$complete has another machine-id, so the copy on $device may be older than this disk's volumes." \
			"If this is the old boot disk, copy /etc/machine-id to that file. If it is the new one, delete that file"
	fi
	await_device
	[[ $(head -c 512 "$device" | tr -d '\0') ]] || fail "$device is blank; restore the VM from a backup"
	tar --extract --preserve-permissions "${options[@]}" --file="$device" ||
		fail "its volumes are still safe on $device; if its disk is too small for them, raise disk, and run again"
	sync
	claim
}
