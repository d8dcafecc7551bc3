# shellcheck shell=bash disable=SC2154 # The prelude fills `in`, and papers.sh sets `notes`.
# Marks a machine as the stack's. A rebuild takes effect with its record, and the note `erasing` sees that it is finished.
[[ -z ${in[erase]} ]] || echo "${in[wipe]}" | put "$notes/erasing" 644
# A mark without a record would count as in use.
echo "${in[record]}" | put "$notes/record.json" 644
echo "${in[mark]}" | put "$notes/mark" 644
sync "$notes"

if [[ ${in[unused]} && -e $notes/erasing ]]; then
	"${in[uninstaller]}" --keep-mark "$(<"$notes/erasing")"
	# On a mount of its own, etcd's data is not deleted. The new node must not start from it.
	member=/var/lib/rancher/k3s/server/db/etcd/member
	[[ ! -e $member ]] || mv --no-target-directory $member "$member-before-$(date +%s)"
fi
rm -f "$notes/erasing"
# This comes last, as the uninstaller takes the keys from the user of before.
echo "${in[user]}" | put "$notes/user" 644
