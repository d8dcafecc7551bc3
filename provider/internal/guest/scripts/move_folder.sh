# shellcheck shell=bash disable=SC2154 # disks.sh sets `device`, `folder` and `note`.
# Defines the functions that move a folder's files to its new disk. A marker file on the boot disk records the progress:
#   $note.copying   The folder has the files. The file system whose UUID is in the marker has at most some of them,
#                   and is not mounted at boot.
#   $note.copied    The disk has the files, and the folder beneath it has an old copy.
#   $note.obsolete  The old copy is being deleted.
staging=/run/proxk3s-disk

unstage() { ! mountpoint -q $staging || umount $staging; }

has_files() { [[ $(find "$1" -mindepth 1 -maxdepth 2 ! -path "$1/lost+found" -print -quit) ]]; }

empty_disk() {
	find $staging -mindepth 1 ! -path "$staging/lost+found" -delete
	chmod g-s $staging # The folders of the next copy would inherit it.
}

fingerprint() { find "$1" -printf '%P %s %C@\n' | sha256sum; }

fits() { (($(du -sk "$folder" | cut -f1) <= $(df -k --output=avail $staging | tail -n 1))); }

# give_up MESSAGE... fails, and leaves the folder as it was and the disk empty.
give_up() {
	empty_disk
	umount $staging
	rm "$note.copying"
	fail "$@"
}

# copy_folder copies the folder to the disk that is mounted at $staging.
copy_folder() {
	local before size output
	if ! fits; then # The disk may have grown since it was formatted.
		umount $staging
		[[ $(blkid -p -o value -s TYPE "$device") != ext4 ]] || grow_unmounted
		mount "$device" $staging
		size=$(du -sh "$folder" | cut -f1)
		fits ||
			give_up "the $size of files in $folder do not fit on its new disk, and stay where they are; raise its size"
	fi
	stop_writers "$folder"
	before=$(fingerprint "$folder")
	output=$(cp --archive --preserve=xattr "$folder/." $staging 2>&1) ||
		give_up "the files in $folder stay where they are, as they could not be copied;" \
			"if its new disk is full, raise its size: ${output%%$'\n'*}"
	[[ $(fingerprint "$folder") == "$before" ]] ||
		give_up "something wrote to $folder while it was being copied, so its files stay where they are;" \
			"stop that, and run again"
	echo "$before" | put "$note.sum" 600
}

# take_over prepares the mount on a folder that exists. It writes only to a disk that is empty, or that it began to fill
# itself.
take_over() {
	local uuid
	[[ $(realpath "$folder") == "$folder" ]] ||
		fail "$folder leads through a link, where no disk can be mounted; make it a real folder"
	refuse_mounts "$folder"
	mkdir -p $staging
	uuid=$(blkid -p -o value -s UUID "$device")
	if [[ ! -e $note.copying || $(<"$note.copying") != "$uuid" ]] || findmnt --source "$device" >/dev/null; then
		rm -f "$note.copying"
	fi
	mount "$device" $staging
	if [[ -e $note.copying ]]; then
		empty_disk
	elif [[ -e $note.copied ]] || ! has_files "$folder"; then
		:
	elif has_files $staging; then
		echo "warning: the disk on $folder holds data already," \
			"so the files that the folder had are kept beneath it, on the boot disk"
	else
		echo "$uuid" | put "$note.copying" 600
	fi
	if [[ -e $note.copying ]]; then copy_folder; else stop_writers "$folder"; fi
	umount $staging
}

# drop_old_copy deletes the old files beneath the mounted disk. It reaches them through a bind mount of the folder's
# parent, which leaves out the mounts below the parent.
drop_old_copy() {
	local old=$staging/${folder##*/}
	[[ -e $note.copied || -e $note.obsolete ]] || return 0
	mkdir -p $staging
	mount --bind --make-private "${folder%/*}/" $staging
	if [[ -e $note.copied && $(fingerprint "$old") == "$(<"$note.sum")" ]]; then
		mv "$note.copied" "$note.obsolete"
	fi
	if [[ ! -e $note.obsolete ]] || ! find "$old" -mindepth 1 -delete; then
		echo "warning: $folder was copied to its disk," \
			"but files that changed since or cannot be deleted are kept beneath it, on the boot disk"
	fi
	umount $staging
	rm -f "$note".{copied,obsolete,sum}
}
