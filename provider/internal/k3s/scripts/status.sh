# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Prints what the planner needs to know about this node, one fact on each line. It changes nothing.
version() { awk 'NR == 1 { print $3 }'; }

! grep -qs '^cluster-init' /etc/rancher/k3s/config.yaml.d/proxk3s-join.yaml || echo bootstrapping
! grep -qsx ID=ubuntu /etc/os-release || sed -n 's/^VERSION_ID="\(.*\)"/ubuntu \1/p' /etc/os-release
sed 's/^/key /' /var/lib/proxk3s/added-key 2>/dev/null || true
for device in /dev/disk/by-id/virtio-data-*; do
	[[ ! -b $device ]] || findmnt --raw --noheadings --output TARGET --source "$device" | sed 's/^/mount /' || true
done
# Until K3s has been started once, the binary may be the one from the template.
if [[ -e /var/lib/proxk3s/started ]]; then
	echo "roll $(</var/lib/proxk3s/started)"
	sed -n "s/^$(</var/lib/proxk3s/started) /settings /p" /var/lib/proxk3s/settings 2>/dev/null || true
	echo "binary $(k3s --version 2>/dev/null | version)"
	systemctl is-enabled --quiet "${in[unit]}" 2>/dev/null || echo held
fi
if systemctl is-active --quiet "${in[unit]}"; then
	# What the K3s binary does depends on the name that it is called with.
	echo "running $(
		(exec -a k3s "/proc/$(systemctl show --value --property MainPID "${in[unit]}")/exe" --version) 2>/dev/null |
			version
	)"
	if [[ ${in[unit]} == k3s ]]; then
		cluster=$(cluster_id) || true
		echo "cluster $cluster"
		sed -n 's/^ *client-certificate-data: /admin /p' /etc/rancher/k3s/k3s.yaml || true
		jobs='/apis/batch/v1/namespaces/kube-system/jobs?fieldSelector=status.successful%3D0'
		[[ -z $cluster ]] || request "$jobs" --fail --max-time 5 2>/dev/null |
			grep -o '"name": *"helm-install-[^"]*' | sed 's/[^:]*: *"helm-install-/chart /' || true
		inventories='/api/v1/namespaces/kube-system/configmaps?labelSelector=proxk3s%2Faddon'
		[[ -z $cluster ]] || request "$inventories" --fail --max-time 5 2>/dev/null |
			grep -o '"name": *"proxk3s-addon-[^"]*' | sed 's/[^:]*: *"proxk3s-addon-/addon /' || true
	fi
fi
