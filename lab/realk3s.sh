#!/bin/sh
# Runs in a guest before each start of a real K3s. $1 is the mirror of K3s's releases.
set -eu
agent=/var/lib/rancher/k3s/agent
mkdir -p $agent/containerd $agent/images $agent/etc/kubelet.conf.d

# K3s refuses to start where overlay snapshots do not work, and the guest's root is an overlay itself.
mountpoint -q $agent/containerd || mount --bind /var/lib/containerd $agent/containerd

# The kernel and the disk belong to the host, so the kubelet must not check them.
cat >$agent/etc/kubelet.conf.d/90-lab.conf <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failCgroupV1: false
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
END

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

# No registry is reachable, so the release's images are needed even if the stack does not ask for them.
version=$(k3s --version | awk 'NR == 1 { print $3 }')
if [ ! -e "$agent/images/lab-$version.tar.zst" ] &&
	[ -z "$(find $agent/images -name '*.tar.zst' ! -name 'lab-*')" ]; then
	curl --fail --silent --show-error --output images "$1/$version/k3s-airgap-images-amd64.tar.zst"
	mv images "$agent/images/lab-$version.tar.zst"
fi

# The tests' pods run busybox:lab, which is made here in the format of `docker save`.
[ ! -e $agent/images/lab-busybox.tar ] || exit 0
mkdir -p root/bin
mkdir -m 1777 root/tmp
cp /bin/busybox root/bin/
for applet in $(busybox --list); do
	[ "$applet" = busybox ] || ln -s busybox "root/bin/$applet"
done
tar --create --file layer.tar --directory root bin tmp
cat >config.json <<END
{"os": "linux", "architecture": "amd64",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["docker.io/library/busybox:lab"], "Layers": ["layer.tar"]}]' \
	>manifest.json
tar --create --file image.tar config.json layer.tar manifest.json
mv image.tar $agent/images/lab-busybox.tar
