# shellcheck shell=bash disable=SC2154 # intent.sh comes first.
# Starts K3s again with the data that it had, after a restore was cancelled.
(($(number_in "$epoch") < in[epoch])) || fail "it has the restored data already"
undo_reset
rm -f "$folder/before-restore-${in[name]}-${in[epoch]}"{,.zip}
# A node that missed an earlier restore stays stopped, because it would run the cluster as it was before that restore.
(($(number_in "$epoch") >= in[former])) || exit 0
rm -f "$restore/awaits"
# A server that was never started would bootstrap a cluster of its own.
[[ ! -e $join && ! -d $data/server/db/etcd ]] || start_unit
