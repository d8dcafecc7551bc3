# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Installs the template's packages, settings and K3s, and runs the user's scripts.
command -v apt-get >/dev/null || fail "the image has no apt; use Ubuntu, Debian or a distribution based on them"

mapfile -t packages <<<"${in[packages]}"
[[ -z ${in[timezone]} ]] || packages+=(tzdata)
[[ -z ${in[locale]} ]] || packages+=(locales)
command -v curl >/dev/null || packages+=(curl ca-certificates)
patiently apt update --error-on=any
apt install --no-upgrade -- "${packages[@]}"

# Ubuntu 26.04's initrd takes an address by DHCP, and cloud-init then cannot rename the interface or set its address.
if command -v dracut >/dev/null; then
	echo 'omit_dracutmodules+=" systemd-networkd net-lib dyn-netconf "' | put /etc/dracut.conf.d/90-proxk3s.conf 644
	logged dracut --force --regenerate-all
fi

if [[ ${in[timezone]} ]]; then
	[[ -f /usr/share/zoneinfo/${in[timezone]} ]] ||
		fail "there is no time zone ${in[timezone]}; see timedatectl list-timezones"
	ln -sf "/usr/share/zoneinfo/${in[timezone]}" /etc/localtime
	[[ ! -e /etc/timezone ]] || echo "${in[timezone]}" >/etc/timezone
fi
if [[ ${in[locale]} ]]; then
	line=$(awk -v name="${in[locale]}" '$1 == name' /usr/share/i18n/SUPPORTED)
	[[ $line ]] || fail "there is no locale ${in[locale]}; see /usr/share/i18n/SUPPORTED"
	echo "$line" >>/etc/locale.gen
	logged locale-gen
	logged update-locale "LANG=${in[locale]}"
fi
if [[ ${in[keyboard]} ]]; then
	layouts=/usr/share/X11/xkb/symbols
	[[ ! -d $layouts || -f $layouts/${in[keyboard]} ]] ||
		fail "there is no keyboard layout ${in[keyboard]}; see $layouts"
	printf 'XKBMODEL="pc105"\nXKBLAYOUT="%s"\n' "${in[keyboard]}" >/etc/default/keyboard
	! command -v setupcon >/dev/null || logged setupcon --save-only
fi

[[ -z ${in[version]} ]] || install_k3s
[[ -z ${in[images]} ]] || install_images

for ((i = 0; i < in[scripts]; i++)); do
	run_script "scripts[$i]" "${in[$i]}"
done
