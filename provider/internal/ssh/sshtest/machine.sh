#!/bin/sh
# Makes a root in the folder $1, with this machine's programs and nothing of it that can be written to, and waits there.
# It is the first process of new PID, mount and network namespaces.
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

# systemctl notes its calls, and does what /systemctl says, if a test has written that.
cat >usr/local/bin/systemctl <<'END'
#!/bin/bash
echo "$*" >>/systemctl.log
[[ ! -e /systemctl ]] || . /systemctl
END
chmod +x usr/local/bin/systemctl

# The programs that change something count /fuse down, and the one that finds it at 1 kills its script instead of running.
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

# A shell reaps the orphans.
exec chroot . sh -c 'echo ready; cat; exit'
