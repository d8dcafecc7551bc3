# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Applies a guest's setup, and undoes what the setup no longer has. The files have been uploaded already.
alone
notes=/var/lib/proxk3s
mkdir -p $notes/{ours,packages,sysctls,ran}
shopt -s nullglob

find $notes/ours -type f -printf '/%P\n' | while IFS= read -r path; do
	! cut -d' ' -f3- <<<"${in[files]}" | grep -xF -- "$path" >/dev/null || continue
	if [[ -e $notes/original$path || -L $notes/original$path ]]; then
		mv "$notes/original$path" "$path"
	else
		rm -f "$path"
	fi
	rm "$notes/ours$path"
done

has() {
	[[ $(dpkg-query --show --showformat='${db:Status-Status} ${Version}' "$1" 2>/dev/null) == "installed ${2:-}"* ]]
}
missing=() wanted=' '
for package in ${in[packages]}; do
	name=${package%%[=/]*} version=
	[[ $package != *=* ]] || version=${package#*=}
	wanted+="$name "
	has "$name" || : >"$notes/packages/$name"
	has "$name" "$version" || missing+=("$package")
done
if ((${#missing[@]})); then
	patiently apt update --error-on=any
	apt install -- "${missing[@]}"
fi
for note in "$notes"/packages/*; do
	name=${note##*/}
	[[ $wanted != *" $name "* ]] || continue
	# A package that another package now depends on stays for as long as it is needed.
	if has "$name"; then
		if dpkg --remove --no-act "$name" >/dev/null 2>&1; then
			apt remove -- "$name"
		else
			logged apt-mark auto "$name"
		fi
	fi
	rm "$note"
done

# Owners are set after the packages are installed, because a package may create the user.
while read -r mode owner path; do
	[[ $path ]] || continue
	# The group is spelled out, because the chown of Ubuntu 26.04 leaves it alone for "user:".
	[[ $owner == *:?* ]] || owner=${owner%:}:$(id --group "${owner%:}")
	chown "$owner" "$path"
	chmod "$mode" "$path"
done <<<"${in[files]}"

# K3s loads these modules itself, but their sysctls have to be set before K3s starts.
if [[ ${in[sysctls]} =~ net[./](bridge|netfilter|nf_) ]]; then
	printf '%s\n' br_netfilter nf_conntrack | put /etc/modules-load.d/proxk3s.conf 644
fi
[[ -z ${in[sysctls]} ]] || systemctl restart systemd-modules-load.service 2>/dev/null || true
wanted=' '
while IFS='=' read -r name value; do
	[[ $name ]] || continue
	note=$notes/sysctls/${name//\//%}
	wanted+="$note "
	before=$(sysctl -n "$name") ||
		fail "the kernel has no setting $name; fix it, or name its module in a file in /etc/modules-load.d"
	[[ -e $note ]] || printf '%s=%s\n' "$name" "$before" | put "$note" 644
	sysctl -q -w "$name=$value"
	# Some versions of sysctl only warn of a setting that is read-only.
	[[ -w /proc/sys/$(tr ./ /. <<<"$name") || $name == */* ]] ||
		fail "$name cannot be set on this machine; remove it"
done <<<"${in[sysctls]}"
for note in "$notes"/sysctls/*; do
	[[ $wanted == *" $note "* ]] || { sysctl -q -e -p "$note" && rm "$note"; }
done
printf %s "${in[sysctls]}" | put /etc/sysctl.d/90-proxk3s.conf 644

sum=$(sha256sum <<<"${in[setup]}")
if [[ $(cat $notes/ran/setup 2>/dev/null) != "$sum" ]]; then
	rm -f $notes/ran/setup
	[[ -z ${in[setup]} ]] || run_script setup "${in[setup]}"
	echo "$sum" | put $notes/ran/setup 600
fi
declare -A seen
for ((i = 0; i < in[commands]; i++)); do
	sum=$(sha256sum <<<"${in[$i]}" | cut -c-32)
	seen[$sum]+=+
	note=$notes/ran/$sum${seen[$sum]}
	[[ ! -e $note ]] || continue
	run_script "commands[$i]" "${in[$i]}"
	: >"$note"
done
