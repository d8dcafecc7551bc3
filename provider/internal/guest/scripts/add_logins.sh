# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Lets these keys log in too. Their lines are marked, so that no other is ever changed.
file=$(getent passwd "${in[user]}" | cut -d: -f6)/.ssh/authorized_keys
[[ -d ${file%/*} ]] || install -d -m 700 -o "${in[user]}" "${file%/*}"
[[ -e $file ]] || install -m 600 -o "${in[user]}" /dev/null "$file"
# Each new file keeps the old one's owner, so that no moment locks the user out.
cp -p "$file" "$file.new"
{
	awk '!/ #proxk3s$/' "$file"
	awk '{ print $0 " #proxk3s" }' <<<"${in[keys]}"
} >"$file.new"
sync "$file.new"
mv "$file.new" "$(realpath "$file")"
