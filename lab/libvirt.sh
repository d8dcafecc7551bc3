#!/bin/sh
# Runs a libvirt host on an overlay of the root file system $1, with sshd at the address $2. It is
# the first process of new PID, mount and UTS namespaces, in the directory that keeps its state.
set -eu
umask 022

mkdir root changes work images sockets
mount -t overlay -o "lowerdir=$1,upperdir=changes,workdir=work,index=off,volatile" overlay root
mount -t proc proc root/proc
mount -t sysfs sysfs root/sys
mount -t tmpfs -o mode=755 tmpfs root/run
mkdir -p root/run/libvirt root/run/sshd root/var/log/libvirt
mount --bind sockets root/run/libvirt
mount --bind images root/var/lib/libvirt/images

# There is no /dev/kvm here: nested virtualization is often present and broken.
mount -t tmpfs -o mode=755 tmpfs root/dev
mkdir root/dev/net root/dev/pts
cp -a /dev/null /dev/zero /dev/random /dev/urandom /dev/tty /dev/fd /dev/stdin /dev/stdout /dev/stderr root/dev/
mknod root/dev/net/tun c 10 200
mount -t devpts -o newinstance,ptmxmode=666 devpts root/dev/pts
ln -s pts/ptmx root/dev/ptmx

install -m 600 host_key root/etc/ssh/ssh_host_ed25519_key
install -D -m 644 authorized_keys root/home/virt/.ssh/authorized_keys

# The shell keeps running as process 1, to reap the processes that the daemons leave behind.
exec env -i PATH=/usr/sbin:/usr/bin address="$2" chroot root sh -e <<'END'
hostname libvirt
/usr/sbin/sshd -o "ListenAddress=$address" -o HostKey=/etc/ssh/ssh_host_ed25519_key \
	-o PasswordAuthentication=no -o UsePAM=no
virtlogd --daemon
libvirtd </dev/null
END
