# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Prints a word for each thing that is true of K3s on this node.
echo "epoch $(cat /var/lib/proxk3s/epoch 2>/dev/null || echo 0)"
[[ ! -e /etc/rancher/node/password ]] || echo registered
[[ ! -d /var/lib/rancher/k3s/server/db/etcd/member/wal ]] || echo etcd
systemctl is-active --quiet "${in[unit]}" || exit 0
[[ ${in[unit]} != k3s ]] || request /readyz --fail --max-time 5 >/dev/null 2>&1 || exit 0
echo working
