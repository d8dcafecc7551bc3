# shellcheck shell=bash
# Turns a Raspberry Pi's memory cgroup on. Prints "reboot" if the machine needs a reboot for that.
alone
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
	! grep -qw memory /sys/fs/cgroup/cgroup.controllers || exit 0
else
	! grep -q '^memory.*1$' /proc/cgroups || exit 0
fi
file=/boot/firmware/cmdline.txt
[[ -e $file ]] || file=/boot/cmdline.txt
# The firmware reads only the first line.
grep -qw cgroup_enable=memory <(head -n 1 $file) || sed -i -E '1 s/\s*$/ cgroup_memory=1 cgroup_enable=memory/' $file
sync $file
echo reboot
