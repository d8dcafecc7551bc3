# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Deletes volumes, given by path, except those that some domain still has attached.
attached=
domains=$(virsh list --all --uuid)
for domain in $domains; do
	if disks=$(virsh domblklist --domain "$domain"); then
		attached+=$disks
	elif listed "$domain" virsh list --all --uuid; then
		fail "cannot tell which disks domain $domain has"
	fi
done

while IFS= read -r path; do
	[[ $attached == *"${path##*/}"* ]] || virsh vol-delete --vol "$path"
done <<<"${in[paths]}"
