#!/bin/sh
# Builds, in the directory $1, the root file system of a libvirt host.
set -eu
umask 022
unset TMPDIR
root=$1

libvirt='libvirt-daemon,libvirt-clients,qemu-system-x86,qemu-utils,ovmf,dnsmasq-base,iptables,iproute2'
login='openssh-server,curl'
# These make the cloud image, and need no loop device.
imaging='e2fsprogs,fdisk,mtools,syslinux,syslinux-common'

mmdebstrap --mode=root --variant=essential --format=directory \
	--include="$libvirt,$login,$imaging" \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/man/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	bookworm "$root"

cd "$root"

# The package that would make these accounts also wants an init system and polkit.
chroot . groupadd --system libvirt
chroot . useradd --system --user-group libvirt-qemu
chroot . useradd --create-home --groups libvirt --shell /bin/bash --password '*' virt

cat >etc/libvirt/libvirtd.conf <<END
unix_sock_group = "libvirt"
unix_sock_rw_perms = "0770"
auth_unix_ro = "none"
auth_unix_rw = "none"
END
# QEMU stays in the lab's cgroup and namespaces, and so ends with it.
cat >etc/libvirt/qemu.conf <<END
cgroup_controllers = []
namespaces = []
security_driver = "none"
END

mkdir -p etc/libvirt/storage/autostart etc/libvirt/qemu/networks/autostart var/lib/libvirt/images
cat >etc/libvirt/storage/default.xml <<END
<pool type="dir">
  <name>default</name>
  <target><path>/var/lib/libvirt/images</path></target>
</pool>
END
cat >etc/libvirt/qemu/networks/default.xml <<END
<network>
  <name>default</name>
  <forward mode="route"/>
  <bridge name="virbr0" stp="off"/>
  <ip address="192.168.122.1" prefix="24">
    <dhcp><range start="192.168.122.2" end="192.168.122.254"/></dhcp>
  </ip>
</network>
END
ln -s ../default.xml etc/libvirt/storage/autostart/
ln -s ../default.xml etc/libvirt/qemu/networks/autostart/

rm -f etc/ssh/ssh_host_*
: >etc/resolv.conf
echo '127.0.0.1 localhost libvirt' >etc/hosts
