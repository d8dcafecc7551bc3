# shellcheck shell=bash
# Replaces a machine-id that is older than this boot, and then prints a word. Only a reboot makes everything use it.
booted=$(date +%s --date "$(TZ=UTC systemctl show --value --property UserspaceTimestamp)")
[[ -s /etc/machine-id && $(stat -c %Y /etc/machine-id) -lt $((booted - 2)) ]] || [[ -e /run/proxk3s-new-id ]] || exit 0
touch /run/proxk3s-new-id
tr -d - </proc/sys/kernel/random/uuid | put /etc/machine-id 444
[[ ! -e /var/lib/dbus/machine-id ]] || ln -sf /etc/machine-id /var/lib/dbus/machine-id
echo replaced
