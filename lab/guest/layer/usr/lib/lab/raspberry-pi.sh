#!/bin/sh
# Shows what a Raspberry Pi's kernel would. Its firmware turns the memory cgroup off, and then adds
# the first line of cmdline.txt, which can turn it on again.
set -eu

arguments=$(head -n 1 /boot/firmware/cmdline.txt)
echo "coherent_pool=1M cgroup_disable=memory $arguments" >/run/lab/cmdline
mount --bind /run/lab/cmdline /proc/cmdline

case " $arguments " in
*" cgroup_enable=memory "*) ;;
*)
	sed '/^memory\s/s/1$/0/' /proc/cgroups >/run/lab/cgroups
	mount --bind /run/lab/cgroups /proc/cgroups
	;;
esac
