# shellcheck shell=bash disable=SC2034,SC2154 # aside.sh comes first, and the script that follows reads the rest.
# Defines what the server of an unfinished restore keeps of it, for a script that it is put in front of. In $restore,
#   intent          holds the epoch, and is written once the next two files are whole
#   EPOCH/snapshot
#   EPOCH/tokens    has the servers' and the agents', a line each
#   EPOCH/cleared   says that the old data is set aside, so that whatever is in its place came of the reset
# and on the other nodes, `awaits` has the epoch and that server's name.
alone
join=/etc/rancher/k3s/config.yaml.d/proxk3s-join.yaml intent=$(number_in "$restore/intent")

reset_is_done() { (($(number_in "$epoch") >= intent)); }

discard_reset() (
	cd "$data" 2>/dev/null || exit 0
	cluster_files | xargs --no-run-if-empty rm -rf --one-file-system
	rm -f $join
)

# undo_reset puts the old data back, from wherever an unfinished reset had got to.
undo_reset() {
	if reset_is_done; then return; fi
	if [[ -e $restore/$intent/cleared ]]; then
		discard_reset
		rm "$restore/$intent/cleared"
		sync "$restore/$intent"
	fi
	[[ ! -e $aside/$intent/join ]] || mv "$aside/$intent/join" $join
	move_cluster "$aside/$intent" "$data"
	[[ ! -d $aside/$intent ]] || find "$aside/$intent" -type d -empty -delete
}

start_unit() {
	rm -f "/run/systemd/system/${in[unit]}.service.d/leaving.conf"
	systemctl enable --quiet "${in[unit]}"
	systemctl start --no-block "${in[unit]}"
}
