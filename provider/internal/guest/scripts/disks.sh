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

	# Only status 2 says that the disk holds nothing at all.
	status=0
	blkid -p "$device" >/dev/null || status=$?
	((status != 2)) || mkfs.ext4 -q -m 0 "$device" </dev/null

	# K3s must not start without the disk, or volumes would be written to the folder beneath it.
	unit=$(systemd-escape --path --suffix=mount "$folder")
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
