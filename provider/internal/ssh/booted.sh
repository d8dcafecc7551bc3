# shellcheck shell=bash
# Fails until cloud-init has finished this boot, then prints the boot ID. Errors of cloud-init are ignored: an error
# that matters makes a later resource fail.

# The last stage of cloud-init waits for K3s. K3s may be waiting for a quorum that only the rest of this run can bring.
# The stage before it has no job once it has run, or if the image masks it.
held_by_k3s() {
	[[ -e /var/lib/proxk3s/started && $(systemctl is-active k3s k3s-agent) == *activating* ]] &&
		[[ -z $(systemctl list-jobs --no-legend cloud-config.service) ]]
}
[[ -e /run/cloud-init/result.json || ! -e /run/cloud-init/enabled ]] || held_by_k3s ||
	fail "cloud-init is still running"
cat /proc/sys/kernel/random/boot_id
