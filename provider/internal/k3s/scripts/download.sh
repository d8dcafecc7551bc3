# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Defines the functions that fetch files of the K3s release at ${in[url]}.

case $(uname -m) in
x86_64) arch=amd64 binary=k3s ;;
aarch64 | arm64) arch=arm64 binary=k3s-arm64 ;;
*) arch=arm binary=k3s-armhf ;;
esac
images=/var/lib/rancher/k3s/agent/images/proxk3s.tar.zst

get() {
	curl --fail --silent --show-error --location --retry 3 --connect-timeout 20 --speed-limit 1024 --speed-time 60 \
		--max-time 1800 "$@" || fail "cannot download ${*: -1}; check the K3s version, the mirror, and the guest's gateway and DNS"
}

# download NAME PATH MODE puts a file in place only if its checksum is the one that the release lists.
download() {
	local list want got
	echo "downloading $1 ${in[version]}" >&2
	# Some releases give the images a list of their own.
	for list in "sha256sum-$arch.txt" "${1%%.tar*}.sha256sum"; do
		want=$(get "${in[url]}/$list" | awk -v name="$1" '{ sub(/^\*|.*\//, "", $2) } $2 == name { print $1 }')
		[[ -z $want ]] || break
	done
	[[ $want ]] || fail "${in[url]} lists no checksum for $1; check the mirror"
	mkdir -p "${2%/*}"
	get --output "$2.part" "${in[url]}/$1"
	got=$(sha256sum <"$2.part")
	if [[ ${got%% *} != "$want" ]]; then
		rm "$2.part"
		fail "checksum mismatch for ${in[url]}/$1, which was not installed; check the mirror"
	fi
	chmod "$3" "$2.part"
	sync "$2.part"
	mv "$2.part" "$2"
}

install_k3s() {
	[[ $(k3s --version 2>/dev/null || true) != "k3s version ${in[version]} "* ]] || return 0
	download "$binary" /usr/local/bin/k3s 755
	rm -f "$images"
}

install_images() {
	download "k3s-airgap-images-$arch.tar.zst" "$images" 644
}
