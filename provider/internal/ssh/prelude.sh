# shellcheck shell=bash
# Runs before every script, and reads the script's values into the array `in`.
set -euo pipefail
export LC_ALL=C DEBIAN_FRONTEND=noninteractive PATH=$PATH:/usr/local/bin
declare -A in
while :; do
	IFS= read -r -d '' name
	[[ $name ]] || break
	IFS= read -r -d '' value
	# shellcheck disable=SC2034 # The script that follows reads it.
	in[$name]=$value
done
for name in http_proxy https_proxy no_proxy; do
	[[ -z ${in[$name]-} ]] || export "$name=${in[$name]}"
done

fail() {
	echo "$*" >&2
	exit 1
}

# alone takes a lock, and so waits for any script that an interrupted run left running.
alone() {
	exec 9>/run/proxk3s.lock
	flock -w 1800 9 || fail "another run still holds /run/proxk3s.lock"
}

# put PATH MODE atomically replaces a file with standard input.
put() {
	mkdir -p "${1%/*}"
	(umask 077 && cat >"$1.new")
	chmod "$2" "$1.new"
	sync --data "$1.new" # Without the flag, the sync of Ubuntu 26.04 waits for every file system.
	mv "$1.new" "$1"
}
