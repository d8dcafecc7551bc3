# shellcheck shell=bash disable=SC2154 # snapshots.sh and intent.sh come first.
# Saves the data that a restore is about to replace as a snapshot.
# With ${in[live]}, K3s takes the snapshot, which needs a quorum. Otherwise the database file is copied.
database=$data/server/db/etcd/member/snap/db
copy=$folder/before-restore-${in[name]}-${in[epoch]} part=$folder/incoming.part
if [[ ! -e $database || -e $restore/${in[epoch]}/cleared ]] || (($(number_in "$epoch") >= in[epoch])); then
	exit 0
fi
umask 077
mkdir -p "$folder"
# The reset needs room too.
(($(df --output=avail --block-size=1 "$folder" | tail -n 1) > 4 * $(stat --format=%s "$database"))) ||
	fail "$folder has too little room"

if [[ ${in[live]} ]]; then
	save --name before-restore --etcd-s3=false || fail "$output"
	[[ $output =~ Snapshot\ ([^ ]+)\ saved ]] || fail "K3s named no snapshot: $output"
	name=${BASH_REMATCH[1]}
	[[ $name != *.zip ]] || copy+=.zip
	mv "$folder/$name" "$copy"
elif [[ ! -e $copy && ! -e $copy.zip ]]; then
	# A snapshot is etcd's database, followed by its SHA-256.
	trap 'rm -f "$part"' EXIT
	cp "$database" "$part"
	sum=$(sha256sum <"$part" | sed 's/ .*//; s/../\\x&/g')
	printf %b "$sum" >>"$part"
	sync "$part"
	mv "$part" "$copy"
fi
