# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Runs before every script of this package.
shopt -s inherit_errexit

virsh() { command virsh --quiet --connect "${in[uri]}" "$@"; }

# listed LINE COMMAND... says whether a command prints a line. If the command fails, so does the script.
listed() {
	local lines
	lines=$("${@:2}") || exit
	grep --quiet --fixed-strings --line-regexp -- "$1" <<<"$lines"
}

# pools lists the active pools that hold files.
pools() { virsh pool-list --uuid --type dir,fs,netfs; }

# volumes POOL lists paths. virsh prints a table, and escapes what is not ASCII.
volumes() {
	local table
	table=$(virsh vol-list --pool "$1") || exit
	printf '%b\n' "$(sed -n 's|^[^/]*/|/|; s| *$||; \|^/|p' <<<"$table")"
}

volume_names() { volumes "$1" | sed 's|.*/||'; }

# discard POOL NAME deletes a volume, if it is there.
discard() {
	! listed "$2" volume_names "$1" || virsh vol-delete --pool "$1" --vol "$2"
}

# describe_domain NAME prints a domain's state and the definition that it will next start with, if it exists.
describe_domain() {
	listed "$1" virsh list --all --name || return 0
	echo '<found><state>'
	virsh domstate --domain "$1"
	echo '</state>'
	# Without --security-info, defining the domain again would drop the password of its display.
	virsh dumpxml --inactive --security-info --domain "$1"
	echo '</found>'
}

# describe_storage PREFIX NAME prints the pools, and the volumes with that prefix or that name.
describe_storage() {
	local pools pool names name
	pools=$(pools)
	for pool in $pools; do
		virsh pool-dumpxml --pool "$pool"
		names=$(volume_names "$pool")
		while IFS= read -r name; do
			if [[ $name == "$1"* || $name && $name == "$2" ]]; then
				virsh vol-dumpxml --pool "$pool" --vol "$name"
			fi
		done <<<"$names"
	done
}

# lock_images waits until no other script of this user works on the owner's base images.
lock_images() {
	local lock=${TMPDIR:-/var/tmp}/proxk3s-$UID-${in[owner]}.lock
	exec 9>>"$lock"
	flock -w 3000 9 || fail "another run still holds $lock"
}
