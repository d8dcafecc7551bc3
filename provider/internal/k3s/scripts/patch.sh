# shellcheck shell=bash
# Upgrades the OS packages. Prints "reboot" if they need one.
alone
logged dpkg --configure --pending
apt_update
apt dist-upgrade --auto-remove
[[ ! -e /var/run/reboot-required ]] || echo reboot
