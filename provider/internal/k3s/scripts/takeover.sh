# shellcheck shell=bash disable=SC2154 # snapshots.sh comes first.
# Adds standard input, which is another server's snapshot, to those of this one.
alone
# K3s prunes by the start of a name, so half a copy under its own could push a whole one out.
part=$folder/incoming.part
trap 'rm -f "$part"' EXIT
umask 077
mkdir -p "$folder"
cat >"$part"
[[ $(sha256sum <"$part") == "${in[sum]}" ]] || fail "${in[name]} did not arrive whole"
touch --date="@${in[time]}" "$part"
sync "$part"
mv "$part" "$folder/${in[name]}"
