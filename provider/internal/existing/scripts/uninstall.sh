#!/bin/bash
# Removes the K3s that proxk3s installed. Local volumes stay, unless it is run with --wipe.
set -euo pipefail
shopt -s nullglob
data=/var/lib/rancher/k3s

for unit in k3s k3s-agent; do
	[[ -e /etc/systemd/system/$unit.service ]] || continue
	systemctl disable --quiet --now $unit
done

# Pods outlive K3s. Other containers on the machine have shims too, but not with this socket.
end_tree() {
	local child
	for child in $(cat /proc/"$1"/task/*/children /dev/null 2>/dev/null || true); do end_tree "$child"; done
	kill -KILL "$1" 2>/dev/null || true
}
virtual=
for process in /proc/[0-9]*; do
	line=$(tr '\0' ' ' 2>/dev/null <"$process/cmdline") || continue
	[[ ${line%% *} != *kube-vip ]] || virtual+=$(tr '\0' '\n' 2>/dev/null <"$process/environ" | sed -n 's/^address=/ /p' || true)
done
for process in /proc/[0-9]*; do
	line=$(tr '\0' ' ' 2>/dev/null <"$process/cmdline") || continue
	[[ ${line%% *} != *containerd-shim* || $line != *' /run/k3s/'* ]] || end_tree "${process#/proc/}"
done
# A kube-vip that is killed leaves its address behind.
for address in $virtual; do
	ip address flush to "$address" || true
done

mounts() { awk '$2 ~ "^(/run/k3s/|/var/lib/kubelet/|/run/netns/cni-)" { print $2 }' /proc/self/mounts | sort -r; }
mounts | while read -r folder; do
	umount --lazy "$(printf %b "$folder")" || true
done
# A volume that is still mounted would be erased through its mount point.
if [[ $(mounts) ]]; then
	echo "these are still mounted, so nothing was deleted; unmount them, and run again: $(mounts)" >&2
	exit 1
fi

for link in cni0 flannel.1 flannel-v6.1 flannel-wg flannel-wg-v6 kube-ipvs0; do
	ip link delete $link 2>/dev/null || true
done
PATH=$PATH:$data/data/current/bin/aux
for tables in iptables ip6tables; do
	rules=$($tables-save 2>/dev/null) || continue
	grep -viE 'KUBE-|CNI-|flannel' <<<"$rules" | $tables-restore || true
done

for entry in "$data"/*; do
	[[ $entry == "$data/storage" && ${1:-} != --wipe ]] || find "$entry" -xdev -delete 2>/dev/null || true
done
rmdir $data 2>/dev/null || true
for tool in kubectl crictl ctr; do
	[[ $(readlink /usr/local/bin/$tool) != k3s ]] || rm /usr/local/bin/$tool
done
keys=$(getent passwd "$(cat /var/lib/proxk3s/user)" | cut -d: -f6)/.ssh/authorized_keys
[[ ! -e $keys ]] || sed -i --follow-symlinks '/ #proxk3s$/d' "$keys"
rm -rf --one-file-system /etc/rancher/{k3s,node} /run/{k3s,flannel} /var/lib/{cni,kubelet} /usr/local/bin/k3s \
	/{etc,run}/systemd/system/k3s{,-agent}.service{,.d} /etc/apt/apt.conf.d/99proxk3s /etc/needrestart/conf.d/proxk3s.conf ||
	[[ -z $(ls -A /var/lib/kubelet) ]]
systemctl daemon-reload
rm -rf /var/lib/proxk3s /usr/local/sbin/proxk3s-uninstall
