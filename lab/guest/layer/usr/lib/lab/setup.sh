#!/bin/sh
# Runs early in each boot of a guest.
set -eu

# The seed stays off the disk, as a CD-ROM would, and survives any cleaning of /var/lib/cloud.
mkdir -p /var/lib/cloud/seed
ln -sfn /run/lab/cidata /var/lib/cloud/seed/nocloud

/usr/lib/lab/disks.sh
[ ! -e /etc/rpi-issue ] || /usr/lib/lab/raspberry-pi.sh

# The rest is for the kubelet.
ln -sf /dev/null /dev/kmsg
mount --make-rshared /
for hierarchy in $(findmnt --list --noheadings --types cgroup --options ro --output TARGET); do
	mount -o remount,bind,rw "$hierarchy"
done

# These settings belong to the host, so the guest is only shown the values that the kubelet expects.
pretend() {
	echo "$2" >"/run/lab/${1##*/}"
	mount --bind "/run/lab/${1##*/}" "/proc/sys/$1"
}
pretend vm/overcommit_memory 1
pretend vm/panic_on_oom 0
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend kernel/keys/root_maxkeys 1000000
pretend kernel/keys/root_maxbytes 25000000
