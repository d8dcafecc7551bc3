# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Prints each problem that keeps this host from running the domains, one on each line.
type -P virsh >/dev/null || fail "virsh is not installed; install the package libvirt-clients"
output=$(virsh uri 2>&1) ||
	fail "cannot reach libvirt at ${in[uri]}; start libvirtd, and put the user $(id -un) in the group libvirt: $output"

while IFS= read -r pool; do
	if [[ -z $pool ]]; then
		continue
	elif ! info=$(virsh pool-info --pool "$pool" 2>/dev/null); then
		echo "there is no storage pool $pool;" \
			"choose one of \`virsh pool-list\`, or make it with \`virsh pool-define-as\`"
	elif ! grep --quiet '^State: *running' <<<"$info"; then
		echo "storage pool $pool is not active; run \`virsh pool-start $pool\` and \`virsh pool-autostart $pool\`"
	elif ! listed "$(virsh pool-uuid --pool "$pool")" pools; then
		echo "storage pool $pool cannot hold qcow2 files; choose one of type dir, fs or netfs"
	fi
done <<<"${in[pools]}"

while IFS= read -r network; do
	if [[ -z $network ]]; then
		continue
	elif ! info=$(virsh net-info --network "$network" 2>/dev/null); then
		echo "there is no libvirt network $network;" \
			"choose one of \`virsh net-list\`, or make it with \`virsh net-define\`"
	elif ! grep --quiet '^Active: *yes' <<<"$info"; then
		echo "libvirt network $network is not active;" \
			"run \`virsh net-start $network\` and \`virsh net-autostart $network\`"
	fi
done <<<"${in[networks]}"

PATH=$PATH:/usr/sbin:/sbin
while IFS= read -r bridge; do
	if [[ -z $bridge ]]; then
		continue
	elif ! type -P ip >/dev/null; then
		echo "cannot look for bridge $bridge; install the package iproute2"
	elif ! info=$(ip -details -oneline link show dev "$bridge" 2>/dev/null); then
		echo "there is no bridge $bridge; choose one of \`ip link show type bridge\`, or make it"
	elif [[ $info != *' bridge '* && $info != *' openvswitch '* ]]; then
		echo "$bridge is not a bridge; choose one of \`ip link show type bridge\`"
	elif [[ $info != *[\<,]UP[,\>]* ]]; then
		echo "bridge $bridge is down; run \`ip link set $bridge up\`"
	fi
done <<<"${in[bridges]}"
