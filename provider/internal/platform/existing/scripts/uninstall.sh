#!/bin/bash
# Removes the K3s that proxk3s installed. Local volumes stay, unless it is run with --wipe. Whatever is mounted in
# or on the folders that it deletes stays in any case. With --keep-mark, the machine remains the stack's.
set -euo pipefail
shopt -s nullglob dotglob
export LC_ALL=C
data=/var/lib/rancher/k3s notes=/var/lib/proxk3s options=" $* "

# read_mounts fills `mounts` with every mount point, parents first. A device number would not tell a bind mount from a folder.
read_mounts() {
	local points point
	points=$(cut -d' ' -f5 /proc/self/mountinfo | sort)
	mounts=()
	while IFS= read -r point; do
		printf -v point %b "${point//\\/\\0}" # The kernel writes a space as \040, and printf wants \0040.
		mounts+=("$point")
	done <<<"$points"
}

# remove PATH... deletes all but what is mounted there or below. A link that a path ends in is not followed.
remove() {
	local path
	for path; do
		[[ ! -d ${path%/*} ]] || remove_resolved "$(realpath -- "${path%/*}")/${path##*/}"
	done
}

remove_resolved() {
	local point entry holds=
	for point in "${mounts[@]}"; do
		if [[ $point == "$1" ]]; then
			echo "$1 is a mount, and was kept with all that it holds"
			return
		fi
		[[ $point != "$1"/* ]] || holds=yes
	done
	if [[ $holds ]]; then
		for entry in "$1"/*; do remove_resolved "$entry"; done
	else
		rm -rf --one-file-system -- "$1" || echo "not all of $1 could be deleted"
	fi
}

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

kubelet=$(cat /dev/null /etc/rancher/k3s/config.yam[l] /etc/rancher/k3s/config.yaml.d/*.yaml |
	sed -n -E "s/.*root-dir=([^]\"',]*).*/\1/p" | tail -n 1)
kubelet=$(realpath -m -- "${kubelet:-/var/lib/kubelet}")
read_mounts
for point in "${mounts[@]}"; do
	case $point in /run/k3s/* | /run/netns/cni-* | "$kubelet"/pods/* | "$kubelet"/plugins/* | /var/lib/kubelet/pods/*)
		# A volume's own mounts would otherwise go at its source too. One that will not go is kept, like any other.
		mount --no-canonicalize --make-rprivate "$point" 2>/dev/null || true
		umount --no-canonicalize --lazy "$point" 2>/dev/null || true
		;;
	esac
done

for link in cni0 flannel.1 flannel-v6.1 flannel-wg flannel-wg-v6 kube-ipvs0; do
	ip link delete $link 2>/dev/null || true
done
PATH=$PATH:$data/data/current/bin/aux
for tables in iptables ip6tables; do
	rules=$($tables-save 2>/dev/null) || continue
	grep -viE 'KUBE-|CNI-|flannel' <<<"$rules" | $tables-restore || true
done

read_mounts
# Only K3s's own folders go. Others may hold snapshots or volumes that its settings put there.
remove $data/{agent,before-restore,data,server} /run/{k3s,flannel} /var/lib/{cni,kubelet}
[[ $kubelet != "$(realpath -m $data)/kubelet" ]] || remove $data/kubelet
[[ $options != *' --wipe '* ]] || remove $data/storage
rmdir $data 2>/dev/null || true
for tool in kubectl crictl ctr; do
	[[ $(readlink /usr/local/bin/$tool) != k3s ]] || rm /usr/local/bin/$tool
done
if [[ -e $notes/user ]] && home=$(getent passwd "$(<$notes/user)" | cut -d: -f6) && [[ -e $home/.ssh/authorized_keys ]]; then
	sed -i --follow-symlinks '/ #proxk3s$/d' "$home/.ssh/authorized_keys"
fi
remove /usr/local/bin/k3s /{etc,run}/systemd/system/k3s{,-agent}.service{,.d} /etc/rancher/{k3s,node} \
	/etc/apt/apt.conf.d/99proxk3s /etc/needrestart/conf.d/proxk3s.conf
systemctl daemon-reload

# The mark goes last, so that the stack finishes an uninstall that was interrupted.
for note in "$notes"/*; do
	[[ ${note##*/} =~ ^(mark|record\.json|erasing)$ ]] || remove "$note"
done
if [[ $options != *' --keep-mark '* ]]; then
	remove $notes/{mark,record.json,erasing} $notes /usr/local/sbin/proxk3s-uninstall
fi
