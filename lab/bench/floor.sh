#!/bin/sh
# Installs K3s at a guest's first boot, and starts it as soon as the previous server is ready. It verifies
# nothing and pins nothing.
set -eu
role='' after='' release=''
# shellcheck source=/dev/null
. /etc/floor

curl --fail --silent --output /usr/local/bin/k3s "$release/k3s"
chmod +x /usr/local/bin/k3s
entry=--cluster-init ready=true
if [ "$after" ]; then
	entry=--server=https://$after:6443
	ready="curl --fail --silent --insecure --user node:floor https://$after:6443/v1-k3s/readyz"
fi
systemd-run --no-block --unit=k3s --service-type=notify \
	--property=Delegate=yes --property=TimeoutStartSec=infinity --property=Restart=always \
	sh -c "until $ready; do sleep 0.25; done; exec /usr/local/bin/k3s $role --token=floor $entry"
