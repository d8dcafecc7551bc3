#!/bin/sh
# Does udev's work for the guest's data disks, at boot and whenever they change.
set -eu
exec 9</run/lab/drives
flock 9
list=$(cat /run/lab/drives/list)

mkdir -p /dev/disk/by-id
for link in /dev/disk/by-id/*; do
	echo "$list" | grep -q "^$(readlink -f "$link") .* ${link##*/}\$" || rm -f "$link"
done
for node in /dev/loop[0-9]*; do
	echo "$list" | grep -q "^$node " || rm -f "$node"
done
echo "$list" | while read -r node major minor id; do
	[ -z "$node" ] || [ -b "$node" ] || mknod -m 600 "$node" b "$major" "$minor"
	[ -z "$id" ] || [ -L "/dev/disk/by-id/$id" ] || ln -s "../../${node##*/}" "/dev/disk/by-id/$id"
done
