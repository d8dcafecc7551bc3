# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Asks a running cluster to accept this node's name, as an agent would, and prints the HTTP status of the answer.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch" || exit
ask() { curl --silent --show-error --noproxy '*' --max-time 20 "$@"; }

# The token holds the hash of the CA file or, for a certificate chain, the hash of the root certificate.
ask --fail --insecure --output all.crt "${in[url]}/cacerts" ||
	fail "${in[url]} does not answer; check cluster.join.url, and that this node can reach it"
[[ $(sha256sum <all.crt) != "${in[hash]} "* ]] || cp all.crt ca.crt
awk '/BEGIN/ { n++ } { print > ("part" n + 0) }' all.crt
for part in part*; do
	[[ $(sed '/-----/d' "$part" | base64 -d 2>/dev/null | sha256sum) != "${in[hash]} "* ]] || cp "$part" ca.crt
done
[[ -e ca.crt ]] || fail "${in[url]} is another cluster than the token is for; check both"

password=/etc/rancher/node/password
[[ -e $password ]] || od -An -N16 -tx1 /dev/urandom | tr -d ' ' | put $password 600
printf 'Authorization: Basic %s\nk3s-Node-Name: %s\nk3s-Node-Password: %s\n' \
	"$(printf node:%s "${in[token]}" | base64 -w0)" "${in[name]}" "$(<$password)" >headers
ask --cacert ca.crt --header @headers --output /dev/null --write-out '%{http_code}' \
	"${in[url]}/v1-k3s/serving-kubelet.crt"
