# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Puts K3s and its settings in place, and prints its version. It starts and restarts nothing.
alone

home=$(getent passwd "${in[user]}" | cut -d: -f6)
printf '%s\n' "${in[keys]}" | put "$home/.ssh/authorized_keys" 644
chown "${in[user]}:" "$home/.ssh/authorized_keys"
chmod 600 "$home/.ssh/authorized_keys"
if [[ ! -e /etc/ssh/sshd_config.d/00-proxk3s.conf ]]; then
	printf '%s no\n' PasswordAuthentication KbdInteractiveAuthentication | put /etc/ssh/sshd_config.d/00-proxk3s.conf 644
	systemctl try-reload-or-restart ssh.service
fi
if [[ ${in[password]} ]]; then
	printf '%s:%s\n' "${in[user]}" "${in[password]}" | chpasswd
else
	usermod --password '!' "${in[user]}"
fi

# A change of DNS makes cloud-init see a new instance, which must keep the pinned host key.
echo 'ssh_deletekeys: false' | put /etc/cloud/cloud.cfg.d/99-proxk3s.cfg 644
# Only a roll may take a node down.
echo 'Unattended-Upgrade::Automatic-Reboot "false";' | put /etc/apt/apt.conf.d/99proxk3s 644
# shellcheck disable=SC2016 # It is Perl.
echo '$nrconf{override_rc}{qr(^k3s)} = 0;' | put /etc/needrestart/conf.d/proxk3s.conf 644

install_k3s
for tool in kubectl crictl ctr; do
	command -v $tool >/dev/null || ln -sf k3s /usr/local/bin/$tool
done
printf %s "${in[config]}" | put /etc/rancher/k3s/config.yaml 600
printf %s "${in[service]}" | put "/etc/systemd/system/${in[unit]}.service" 644
echo "${in[version]}"
