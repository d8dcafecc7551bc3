# shellcheck shell=bash disable=SC2154 # The prelude fills `in`, and aside.sh sets `restore`.
# Replaces Nodes with the copies in ${in[nodes]}. The copies are saved first, so that an interrupted run loses none.
copies=$restore/${in[epoch]}/nodes.json
[[ -e $copies || -z ${in[nodes]} ]] || printf %s "${in[nodes]}" | put "$copies" 600
[[ -e $copies ]] || exit 0
export KUBECONFIG=/etc/rancher/k3s/k3s.yaml
k3s kubectl delete --filename "$copies" --ignore-not-found --wait=false
# K3s's finalizer removes a server from etcd, which refuses that for its only member. The other Nodes may be gone by now.
k3s kubectl patch --filename "$copies" --type merge --patch '{"metadata": {"finalizers": null}}' || true
k3s kubectl create --filename "$copies"
# A start brings back what was deleted with this server's Node, such as its password.
systemctl restart "${in[unit]}"
rm "$copies"
