# shellcheck shell=bash disable=SC2154 # The prelude fills `in`, and mark.sh sets `notes`.
# Marks a machine as the stack's. A rebuild counts as applied once its record is written. The file `erasing` makes sure
# that a later run finishes an uninstall that was interrupted.
[[ -z ${in[erase]} ]] || echo "${in[wipe]}" | put "$notes/erasing" 644
# A mark without a record would count as in use.
echo "${in[record]}" | put "$notes/record.json" 644
echo "${in[mark]}" | put "$notes/mark" 644
sync "$notes"

if [[ ${in[unused]} && -e $notes/erasing ]]; then
	"${in[uninstaller]}" --keep-mark "$(<"$notes/erasing")"
	# The uninstaller keeps etcd's data if that is on a mount. The new node must not start from it.
	member=/var/lib/rancher/k3s/server/db/etcd/member
	[[ ! -e $member ]] || mv --no-target-directory $member "$member-before-$(date +%s)"
fi
rm -f "$notes/erasing"
# This comes last, since the uninstaller removes the stack's SSH keys from the previous user.
echo "${in[user]}" | put "$notes/user" 644
