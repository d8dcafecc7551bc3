# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Adds these keys to the user's authorized keys. Their lines are marked, so that no other line is ever changed.
file=$(getent passwd "${in[user]}" | cut -d: -f6)/.ssh/authorized_keys
[[ -d ${file%/*} ]] || install -d -m 700 -o "${in[user]}" "${file%/*}"
[[ -e $file ]] || install -m 600 -o "${in[user]}" /dev/null "$file"
# The new file has the old file's owner from the start, so that the user is never locked out.
cp -p "$file" "$file.new"
{
	awk '!/ #proxk3s$/' "$file"
	awk '{ print $0 " #proxk3s" }' <<<"${in[keys]}"
} >"$file.new"
sync "$file.new"
mv "$file.new" "$(realpath "$file")"
