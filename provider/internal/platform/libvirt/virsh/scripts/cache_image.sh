# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Puts a verified image into a pool. libvirt cannot rename a volume, so a second volume, NAME.partial, marks the image
# as incomplete until the upload has finished.
lock_images
pool=${in[pool]} image=${in[volume]} flag=${in[volume]}.partial
if listed "$image" volume_names "$pool" && ! listed "$flag" volume_names "$pool"; then
	exit 0
fi
type -P curl >/dev/null || fail "curl is not installed; install it"

# The file is deleted while it is open, so it disappears however the script ends.
file=$(mktemp --tmpdir="${TMPDIR:-/var/tmp}")
exec 3<"$file"
rm "$file"
# The URL may hold a signature, and so stays off the command line.
printf 'url = "%s"\n' "${in[url]}" |
	curl --config - --fail --silent --show-error --location --globoff --proto =http,https \
		--retry 3 --connect-timeout 30 --speed-limit 1000 --speed-time 120 --output /dev/fd/3 ||
	fail "the download failed; check the URL, and that the libvirt host can reach it"
sum=$("${in[hasher]}" /dev/fd/3)
[[ ${sum%% *} == "${in[checksum]}" ]] ||
	fail "checksum mismatch: got ${sum%% *}, want ${in[checksum]};" \
		"check the checksum, and whether the image was published again"
[[ $(od -An -N4 -tx1 /dev/fd/3) == ' 51 46 49 fb' ]] ||
	fail "it is not a qcow2 file; choose a cloud image in that format"

listed "$flag" volume_names "$pool" || virsh vol-create-as --pool "$pool" --name "$flag" --capacity 0 --format raw
discard "$pool" "$image"
virsh vol-create-as --pool "$pool" --name "$image" --capacity 1M --format qcow2
virsh vol-upload --pool "$pool" --vol "$image" --file /dev/fd/3
discard "$pool" "$flag"
