# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Puts K3s and its settings in place, and prints its version. It starts and restarts nothing.
alone

# Only a roll may take a node down.
echo 'Unattended-Upgrade::Automatic-Reboot "false";' | put /etc/apt/apt.conf.d/99proxk3s 644
# shellcheck disable=SC2016 # It is Perl.
echo '$nrconf{override_rc}{qr(^k3s)} = 0;' | put /etc/needrestart/conf.d/proxk3s.conf 644

if [[ ${in[url]} ]]; then
	install_k3s
	[[ -z ${in[images]} || -e $images ]] || install_images
elif ! cmp -s /var/lib/proxk3s/k3s /usr/local/bin/k3s; then
	has=$(/var/lib/proxk3s/k3s --version)
	[[ $has == "k3s version ${in[version]} "* ]] || fail "the mirror's K3s is not ${in[version]}; set the version to that of: $has"
	put /usr/local/bin/k3s 755 </var/lib/proxk3s/k3s
fi
# K3s unpacks itself on first use, which it would otherwise do while other nodes wait for it.
k3s kubectl version --client >/dev/null 2>&1 || true
for tool in kubectl crictl ctr; do
	command -v $tool >/dev/null || ln -sf k3s /usr/local/bin/$tool
done
for file in /etc/rancher/k3s/proxk3s/*; do
	[[ ${in[$file]-} ]] || rm -f "$file"
done
for file in "${!in[@]}"; do
	[[ $file != /* ]] || printf %s "${in[$file]}" | put "$file" 600
done
printf %s "${in[config]}" | put /etc/rancher/k3s/config.yaml 600
# K3s makes only its default folder for snapshots.
folder=$(sed -n 's/^etcd-snapshot-dir: //p' /etc/rancher/k3s/config.yaml)
[[ -z $folder || -d $folder ]] || install -d -m 700 "$folder"
printf %s "${in[service]}" | put "/etc/systemd/system/${in[unit]}.service" 644
echo "${in[version]}"
