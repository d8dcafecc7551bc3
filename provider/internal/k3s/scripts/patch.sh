# shellcheck shell=bash
# Upgrades the OS packages. Prints "reboot" if they need one.
alone
patiently logged dpkg --configure --pending
patiently apt update --error-on=any
apt dist-upgrade --auto-remove
[[ ! -e /var/run/reboot-required ]] || echo reboot
