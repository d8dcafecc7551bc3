# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# For each data disk: formats it if it is blank, moves the files of its folder to it, mounts it, and grows its file
# system.
alone
cd /
unstage
trap 'unstage; start_services' EXIT

grow_unmounted() {
	e2fsck -fp "$device" >&2 || (($? == 1))
	resize2fs "$device" >&2
}

format() {
	local status=0
	blkid -p "$device" >/dev/null || status=$?
	((status == 2)) || return 0
	if [[ ! -e $note.copying ]]; then
		# blkid also finds nothing on a disk that it cannot read, or whose first superblock is damaged.
		if [[ -e /etc/systemd/system/$unit ]] || ! head -c 1M "$device" >/dev/null ||
			dumpe2fs -h -o superblock=32768 -o blocksize=4096 "$device" >/dev/null 2>&1; then
			fail "$device is not new, but shows no file system; copy it somewhere, and fix it with e2fsck"
		fi
		put "$note.copying" 600 </proc/sys/kernel/random/uuid
	fi
	mkfs.ext4 -q -F -m 0 -U "$(<"$note.copying")" "$device" </dev/null
}

while read -r -u 3 serial folder; do
	[[ $serial ]] || continue
	device=/dev/disk/by-id/virtio-$serial note=/var/lib/proxk3s/disks/$serial
	unit=$(systemd-escape --path --suffix=mount "$folder")
	[[ -b $device ]] || udevadm settle
	[[ -b $device ]] || fail "there is no $device; see whether its VM still has that disk"

	if mountpoint -q "$folder"; then
		[[ -e /etc/systemd/system/$unit || $(mountpoint -d "$folder") == "$(mountpoint -x "$device")" ]] ||
			fail "something else is mounted on $folder, so its data disk was not; mount that elsewhere, and run again"
		rm -f "$note.copying"
	elif [[ -e $folder || -L $folder || -e $note.copying ]]; then
		mkdir -p "$folder"
		format
		take_over
	else
		format
		rm -f "$note.copying"
	fi

	# K3s must not start without the disk, or volumes would be written to the folder beneath it.
	put "/etc/systemd/system/$unit" 644 <<END
[Unit]
Before=k3s.service k3s-agent.service
ConditionPathExists=!$note.copying
[Mount]
What=$device
Where=$folder
Options=nofail,discard
[Install]
WantedBy=multi-user.target
RequiredBy=k3s.service k3s-agent.service
END
	systemctl enable --quiet "$unit"
	if [[ -e $note.copying ]]; then
		sync --file-system /etc/systemd/system "$note.copying"
		mv "$note.copying" "$note.copied"
		sync "${note%/*}"
	fi
	systemctl start "$unit"
	mountpoint -q "$folder" || fail "$unit did not mount $device; see \`systemctl status $unit\`"
	if [[ $(findmnt --noheadings --output FSTYPE "$folder") == ext4 ]] && ! resize2fs "$device" >&2; then
		# Not every kernel can grow a mounted file system. A disk grows only in a rollout, so nothing uses it now.
		systemctl stop "$unit"
		grow_unmounted
		systemctl start "$unit"
	fi
	drop_old_copy
done 3<<<"${in[disks]}"
