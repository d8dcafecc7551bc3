# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Runs before each script that changes a machine. It fails unless the mark and the record are as they were read, or as
# an interrupted attempt has left them. Then it installs the uninstaller.
alone
notes=/var/lib/proxk3s
unchanged() {
	local text=
	[[ ! -e $notes/$1 ]] || text=$(tr -d '\n' <"$notes/$1")
	[[ $text == "$2" || $text == "$3" ]] || fail "${in[changed]}"
}
unchanged mark "${in[foundMark]}" "${in[mark]}"
unchanged record.json "${in[foundRecord]}" "${in[record]}"
printf %s "${in[text]}" | put "${in[uninstaller]}" 755
