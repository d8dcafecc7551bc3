# shellcheck shell=bash
# Fails until cloud-init has finished this boot, then prints the boot's ID. Errors of cloud-init are
# not held against the guest: whatever matters fails the step that needs it.
[[ -e /run/cloud-init/result.json || ! -e /run/cloud-init/enabled ]] || fail "cloud-init is still running"
cat /proc/sys/kernel/random/boot_id
