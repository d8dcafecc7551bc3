# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Formats the data disks that are blank, mounts each, and grows its file system.
alone
while read -r serial folder; do
	[[ $serial ]] || continue
	device=/dev/disk/by-id/virtio-$serial
	[[ -b $device ]] || udevadm settle
	[[ -b $device ]] || fail "there is no $device; see whether its VM still has that disk"
	mountpoint -q "$folder" || [[ -z $(ls -A "$folder" 2>/dev/null) ]] ||
		fail "a disk on $folder would hide the files that are there; move them away, or raise rebuild"

	unit=$(systemd-escape --path --suffix=mount "$folder")
	status=0
	blkid -p "$device" >/dev/null || status=$?
	if ((status == 2)); then
		# blkid says the same of a disk that it cannot read, and of one whose first superblock is damaged.
		if [[ -e /etc/systemd/system/$unit ]] || ! head -c 1M "$device" >/dev/null || dumpe2fs -h -o superblock=32768 -o blocksize=4096 "$device" >/dev/null 2>&1; then
			fail "$device is not new, but shows no file system; mend it with e2fsck, or if its data may go, run mkfs.ext4 on it"
		fi
		mkfs.ext4 -q -m 0 "$device" </dev/null
	fi
	# K3s must not start without the disk, or volumes would be written to the folder beneath it.
	put "/etc/systemd/system/$unit" 644 <<END
[Unit]
Before=k3s.service k3s-agent.service
[Mount]
What=$device
Where=$folder
Options=nofail,discard
[Install]
WantedBy=multi-user.target
RequiredBy=k3s.service k3s-agent.service
END
	systemctl enable --quiet --now "$unit"
	if [[ $(findmnt --noheadings --output FSTYPE "$folder") == ext4 ]] && ! resize2fs "$device" >&2; then
		# Not every kernel lets a mounted one grow. A disk grows only in a roll, so nothing uses it now.
		systemctl stop "$unit"
		e2fsck -fp "$device" >&2 || (($? == 1))
		resize2fs "$device" >&2
		systemctl start "$unit"
	fi
done <<<"${in[disks]}"
