# shellcheck shell=bash
# logged COMMAND... keeps the output in a file, so that a dropped connection cannot end dpkg halfway.
logged() {
	"$@" >>/var/log/proxk3s.log 2>&1 9>&- || fail "$1 failed:"$'\n'"$(tail -n 15 /var/log/proxk3s.log)"
}

apt() {
	NEEDRESTART_SUSPEND=1 logged apt-get --yes --quiet -o DPkg::Lock::Timeout=600 \
		-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
}

# patiently COMMAND... waits for the daily timers, which hold locks that no option of apt or dpkg waits for.
patiently() {
	local deadline=$((SECONDS + 900)) output
	until output=$(: >/var/log/proxk3s.log && "$@" 2>&1); do
		[[ $(tail -n 3 <<<"$output") == *" lock"* && $SECONDS -lt $deadline ]] || fail "$output"
		sleep 1
	done
}
