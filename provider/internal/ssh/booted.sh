# shellcheck shell=bash
# Fails until cloud-init has finished this boot, then prints the boot's ID. Errors of cloud-init are
# not held against the guest: whatever matters fails the step that needs it.

# Its last stage waits for K3s, which may be waiting for a quorum that only the rest of this run can bring.
held_by_k3s() {
	[[ -e /var/lib/proxk3s/started && $(systemctl is-active k3s k3s-agent) == *activating* ]] && systemctl is-active --quiet cloud-config
}
[[ -e /run/cloud-init/result.json || ! -e /run/cloud-init/enabled ]] || held_by_k3s || fail "cloud-init is still running"
cat /proc/sys/kernel/random/boot_id
