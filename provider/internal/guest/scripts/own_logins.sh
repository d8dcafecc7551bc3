# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Lets only these keys log in to a VM over SSH. A password works only at the console.
home=$(getent passwd "${in[user]}" | cut -d: -f6)
printf '%s\n' "${in[keys]}" | put "$home/.ssh/authorized_keys" 644
chown "${in[user]}:$(id --group "${in[user]}")" "$home/.ssh/authorized_keys"
chmod 600 "$home/.ssh/authorized_keys"
if [[ ! -e /etc/ssh/sshd_config.d/00-proxk3s.conf ]]; then
	printf '%s no\n' PasswordAuthentication KbdInteractiveAuthentication |
		put /etc/ssh/sshd_config.d/00-proxk3s.conf 644
	systemctl try-reload-or-restart ssh.service || systemctl try-reload-or-restart sshd.service
fi
if [[ ${in[password]} ]]; then
	printf '%s:%s\n' "${in[user]}" "${in[password]}" | chpasswd
else
	usermod --password '!' "${in[user]}"
fi
