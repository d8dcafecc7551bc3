# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Removes whatever would give clones the same identity, and all traces of the builder. No login works afterwards.
[[ ! -e /etc/rancher/node && ! -e /var/lib/rancher/k3s/server ]] ||
	fail "K3s has run in the template, so its clones would share one identity; do not start it in a script"

patiently apt clean
cloud-init clean --logs
# Without this, each clone's first boot would put the distribution's own mirror back.
echo 'apt: {preserve_sources_list: true}' | put /etc/cloud/cloud.cfg.d/90-proxk3s.cfg 644
rm -f /etc/ssh/ssh_host_* /etc/netplan/50-cloud-init.yaml /etc/network/interfaces.d/50-cloud-init \
	/etc/sudoers.d/90-cloud-init-users /root/.ssh/authorized_keys /var/lib/systemd/{random-seed,credential.secret}
# userdel complains that the user is logged in, but still removes the user.
userdel --force --remove "${in[user]}" 2>/dev/null || true
! id "${in[user]}" >/dev/null 2>&1 || fail "the builder's user could not be removed"
: >/etc/machine-id
[[ -L /var/lib/dbus/machine-id ]] || rm -f /var/lib/dbus/machine-id

# The logs hold the builder's address. Logging stops first, so that the shutdown does not write it again.
systemctl stop syslog.socket rsyslog.service 2>/dev/null || true
journalctl --relinquish-var
rm -rf /var/log/journal/* /var/log/proxk3s.log
find /var/log -type f -exec truncate --size=0 {} +
fstrim --all --quiet 2>/dev/null || true
sync
