#!/bin/sh
# Does what a udev rule does on Ubuntu: starts the agent at boot if the machine has its channel.
set -eu
if [ -e /dev/virtio-ports/org.qemu.guest_agent.0 ]; then
	mkdir -p "$1/multi-user.target.wants"
	ln -s /lib/systemd/system/qemu-guest-agent.service "$1/multi-user.target.wants/"
fi
