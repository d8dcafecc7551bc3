# shellcheck shell=bash
# Defines `request PATH [FLAG...]`, which asks this server's own API, for a script that it is put in front of.
# Starting kubectl costs many times as much, and waits ask again and again.
request() {
	local tls=/var/lib/rancher/k3s/server/tls
	curl --disable --silent --show-error --noproxy '*' --max-time 20 \
		--cacert $tls/server-ca.crt --cert $tls/client-admin.crt --key $tls/client-admin.key "${@:2}" "https://127.0.0.1:6443$1"
}

# cluster_id prints what tells this server's cluster from any other, or nothing if its API does not answer.
cluster_id() {
	request /api/v1/namespaces/kube-system --fail --max-time 5 2>/dev/null | grep -om1 '"uid": *"[^"]*"' | cut -d'"' -f4
}
