# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Installs K3s and its settings, and prints its version. It starts and restarts nothing.
# State holds this script twice for each node, so whatever can wait until K3s starts is in start.sh.
alone

# The binary changes only in this node's own rollout. A newer binary is replaced only if the plan knew about it.
started=$(cat /var/lib/proxk3s/started 2>/dev/null) || true
has=$(k3s --version 2>/dev/null | awk 'NR == 1 { print $3 }') || true
if [[ $started != "${in[roll]}" || -z $has ]]; then
	[[ -z $started || $has == "${in[had]}" ]] || printf '%s\n' "$has" "${in[version]}" | sort -CV ||
		fail "this node has K3s $has, which is not taken back to ${in[version]}; declare $has"
	install_k3s
fi
[[ -z ${in[images]-} || -e $images ]] || install_images
# K3s unpacks itself on first use. Doing that now saves time later, when other nodes wait for this one.
k3s kubectl version --client >/dev/null 2>&1 || true
for tool in kubectl crictl ctr; do
	command -v $tool >/dev/null || ln -sf k3s /usr/local/bin/$tool
done
for file in /etc/rancher/k3s/proxk3s/*; do
	[[ ${in[$file]-} ]] || rm -f "$file"
done
for file in "${!in[@]}"; do
	[[ $file != /* ]] || printf %s "${in[$file]}" | put "$file" 600
done
printf %s "${in[config]}" | put /etc/rancher/k3s/config.yaml 600
printf %s "${in[service]}" | put "/etc/systemd/system/${in[unit]}.service" 644
systemctl daemon-reload
echo "${in[version]}"
