#!/bin/sh
# Builds, in the directory $1, the Debian root file system that stands for an Ubuntu cloud image.
set -eu
umask 022
unset TMPDIR
root=$1

system='systemd,systemd-sysv,dbus,procps,kmod,iproute2,iputils-ping,netplan.io,zstd,e2fsprogs,util-linux'
cloud='cloud-init,openssh-server,sudo,curl,ca-certificates,python3-apt,tzdata,locales,keyboard-configuration'
# A real K3s binary carries these inside it.
containers='containerd,runc,containernetworking-plugins,iptables,conntrack,busybox-static'

mmdebstrap --mode=root --variant=apt --format=directory \
	--include="$system,$cloud,$containers" \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/man/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	bookworm "$root"

# Python starts five times in every boot, and would compile what is missing each time.
chroot "$root" python3 -m compileall -q /usr/lib/python3 /usr/lib/python3.11 /usr/share/netplan

cd "$root"

# Guests have no kernel of their own. The lab's mirror can publish upgrades of this empty package.
mkdir -m 755 tmp/kernel tmp/kernel/DEBIAN
cat >tmp/kernel/DEBIAN/control <<END
Package: lab-kernel
Version: 1
Architecture: all
Maintainer: proxk3s lab
Description: stands for the kernel
END
chroot . sh -ec 'dpkg-deb --build /tmp/kernel; dpkg --install /tmp/kernel.deb; rm -r /tmp/kernel*'

rm -f etc/ssh/ssh_host_* var/lib/dbus/machine-id etc/apt/sources.list etc/apt/sources.list.d/*
truncate --size=0 etc/machine-id etc/fstab etc/resolv.conf
echo ubuntu >etc/hostname
printf '127.0.0.1 localhost\n::1 localhost\n' >etc/hosts
