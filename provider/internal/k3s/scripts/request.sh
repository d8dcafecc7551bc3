# shellcheck shell=bash
# Defines `request PATH [FLAG...]`, which calls this server's own API. Other scripts follow it.
# It uses curl, because kubectl is much slower to start, and polling makes many requests.
request() {
	local tls=/var/lib/rancher/k3s/server/tls
	curl --disable --silent --show-error --noproxy '*' --max-time 20 \
		--cacert $tls/server-ca.crt --cert $tls/client-admin.crt --key $tls/client-admin.key \
		"${@:2}" "https://127.0.0.1:6443$1"
}

# cluster_id prints the UID of kube-system, which identifies the cluster. It prints nothing if the API does not answer.
cluster_id() {
	request /api/v1/namespaces/kube-system --fail --max-time 5 2>/dev/null |
		grep -om1 '"uid": *"[^"]*"' | cut -d'"' -f4
}
