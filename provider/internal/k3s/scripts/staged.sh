# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Replaces download.sh when K3s has been uploaded from a local folder.

install_k3s() {
	local has
	! cmp -s /var/lib/proxk3s/k3s /usr/local/bin/k3s || return 0
	has=$(/var/lib/proxk3s/k3s --version)
	[[ $has == "k3s version ${in[version]} "* ]] || fail "the mirror's K3s is not ${in[version]}; set the version to that of: $has"
	put /usr/local/bin/k3s 755 </var/lib/proxk3s/k3s
}
