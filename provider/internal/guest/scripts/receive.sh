# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Writes standard input to a file. Records that proxk3s owns the file, and keeps a copy of any file that was there.
path=${in[path]}
[[ ! -d $path ]] || fail "$path is a folder; name a file"
mkdir -p "${path%/*}/"
part=$(mktemp "${path%/*}/.proxk3s-XXXXXX")
trap 'rm -f "$part"' EXIT
sum=$(tee "$part" | sha256sum)
[[ $sum == "${in[sha256]} "* ]] || fail "it changed while it was being sent; run again"

ours=/var/lib/proxk3s/ours$path original=/var/lib/proxk3s/original$path
if [[ ! -e $ours && $path != /var/lib/proxk3s/restore/* ]]; then
	(umask 077 && mkdir -p "${ours%/*}" "${original%/*}")
	[[ ! -e $path ]] || cp -a "$path" "$original"
	: >"$ours"
fi
chmod "${in[mode]}" "$part"
sync "$part"
mv "$part" "$path"
