#!/bin/sh
# An inventory script for the selected stack. From the project's folder:
#
#   ansible -i examples/ansible/hosts.sh role_agent -m ping
exec proxk3s inventory "$@"
