# shellcheck shell=bash disable=SC2154 # snapshots.sh comes first.
# Reads another server's snapshot from standard input, and adds it to the snapshots of this server.
alone
# K3s prunes by name prefix, so a partial copy under its final name could make K3s delete a complete snapshot.
part=$folder/incoming.part
trap 'rm -f "$part"' EXIT
umask 077
mkdir -p "$folder"
cat >"$part"
[[ $(sha256sum <"$part") == "${in[sum]}" ]] || fail "${in[name]} did not arrive whole"
touch --date="@${in[time]}" "$part"
sync "$part"
mv "$part" "$folder/${in[name]}"
