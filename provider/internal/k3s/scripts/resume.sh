# shellcheck shell=bash disable=SC2154 # intent.sh comes first.
# Starts K3s again with the data that it had, after a restore was called off.
(($(number_in "$epoch") < in[epoch])) || fail "it has the restored data already"
undo_reset
rm -f "$folder/before-restore-${in[name]}-${in[epoch]}"{,.zip}
# A node that an earlier restore left behind would go on as the cluster from before that.
(($(number_in "$epoch") >= in[former])) || exit 0
rm -f "$restore/awaits"
# A server that was never started would make a cluster of its own.
[[ ! -e $join && ! -d $data/server/db/etcd ]] || start_unit
