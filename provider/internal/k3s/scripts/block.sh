# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Blocks traffic from this server to ${in[addresses]}, also after a reboot. Unblocks all other addresses.
unit=proxk3s-barred.service file=/etc/systemd/system/proxk3s-barred.service
if [[ -e $file ]]; then
	systemctl disable --quiet --now $unit
	rm $file
	systemctl daemon-reload
fi
[[ ${in[names]} ]] || exit 0
{
	printf '[Unit]\nDescription=Keeps removed nodes out of K3s: %s\nBefore=k3s.service\n' "${in[names]}"
	printf '[Install]\nWantedBy=k3s.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n'
	for address in ${in[addresses]}; do
		printf 'ExecStart=ip route replace prohibit %s\nExecStop=-ip route delete prohibit %s\n' "$address" "$address"
	done
} | put $file 644
systemctl enable --quiet --now $unit
