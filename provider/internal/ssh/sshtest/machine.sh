#!/bin/sh
# Makes a root file system in the folder $1, and waits in it. The host's programs are there, but nothing of the host can
# be written to. This script is the first process of new PID, mount and network namespaces.
set -eu
umask 022
mount --make-rprivate /
mount -t tmpfs -o mode=755 root "$1"
cd "$1"
mkdir -p dev etc/systemd/system proc root run/systemd/system sys/fs/cgroup tmp usr var/lib
mount --bind -o ro /usr usr
mount -t tmpfs -o mode=755 local usr/local
mkdir usr/local/bin usr/local/sbin
for folder in bin lib lib64 sbin; do ln -s usr/$folder $folder; done
for file in alternatives ld.so.cache mke2fs.conf; do [ ! -e /etc/$file ] || cp -a /etc/$file etc; done
cp -a /dev/null /dev/zero /dev/urandom /dev/fd /dev/stdin /dev/stdout /dev/stderr dev
mount -t proc proc proc
ln -s /proc/self/mounts etc/mtab
echo root:x:0:0::/root:/bin/bash >etc/passwd
echo memory >sys/fs/cgroup/cgroup.controllers

# The fake systemctl logs its calls, and runs the script /systemctl if a test has written one.
cat >usr/local/bin/systemctl <<'END'
#!/bin/bash
echo "$*" >>/systemctl.log
[[ ! -e /systemctl ]] || . /systemctl
END
chmod +x usr/local/bin/systemctl

# Each program that changes something counts down the number in /fuse. The program that finds 1 there does not run, and
# kills its script instead.
mkdir fused
cat >fused/program <<'END'
#!/bin/sh
if [ -e /fuse ] && read -r left </fuse && [ "$left" -gt 0 ]; then
	echo $((left - 1)) >/fuse
	[ "$left" -gt 1 ] || kill -s KILL 0
fi
PATH=${PATH#/fused:} exec "${0##*/}" "$@"
END
chmod +x fused/program
for program in cp mkfs.ext4 mount mv rm systemctl umount; do ln -s program fused/$program; done

# The first process stays a shell, because it has to reap orphaned processes.
exec chroot . sh -c 'echo ready; cat; exit'
