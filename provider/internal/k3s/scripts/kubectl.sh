# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Runs kubectl on a server, with the arguments ${in[0]}, ${in[1]} and so on.
arguments=()
while [[ -v in[${#arguments[@]}] ]]; do
	arguments+=("${in[${#arguments[@]}]}")
done
KUBECONFIG=/etc/rancher/k3s/k3s.yaml k3s kubectl "${arguments[@]}" < <(printf %s "${in[stdin]}")
