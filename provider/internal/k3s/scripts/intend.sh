# shellcheck shell=bash disable=SC2154 # intent.sh comes first.
# Records a restore whose snapshot has arrived, and replaces any earlier record. From here on, `pulumi up` finishes it.
[[ $intent != "${in[epoch]}" ]] || exit 0
undo_reset
printf %s "${in[tokens]}" | put "$restore/${in[epoch]}/tokens" 600
echo "${in[epoch]}" | put "$restore/intent" 600
sync --file-system "$restore"
