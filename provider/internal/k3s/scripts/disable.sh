# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Keeps K3s from starting again, since a server that has left etcd would rejoin. With ${in[stop]}, stops it too.
alone
unit=${in[unit]}
[[ -e /etc/systemd/system/$unit.service ]] || exit 0
printf '[Service]\nRestart=no\n' | put "/run/systemd/system/$unit.service.d/leaving.conf" 644
systemctl disable --quiet "$unit"
[[ -z ${in[stop]} ]] || systemctl stop "$unit"
