# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Makes this stopped server the only member of the cluster in a snapshot, and starts it. If that fails, it is as it was.
alone
join=/etc/rancher/k3s/config.yaml.d/proxk3s-join.yaml log=/var/lib/proxk3s/restore/log
set_aside
[[ ! -e $join ]] || install -D -m 600 $join "$aside/join"
printf %s "${in[join]}" | put $join 600

# Its exit status says less than this line does.
(umask 077 && k3s server --cluster-reset "--cluster-reset-restore-path=${in[path]}" --etcd-s3=false >$log 2>&1 9>&-) || true
if ! grep -q 'Managed etcd cluster membership has been reset' $log; then
	rm -rf $join /var/lib/rancher/k3s/server/{db/etcd,db/reset-flag,tls,cred,token,agent-token,node-token}
	[[ ! -e $aside/join ]] || mv "$aside/join" $join
	for part in server agent; do
		[[ ! -d $aside/$part ]] || cp -a "$aside/$part/." "/var/lib/rancher/k3s/$part"
	done
	echo undone
	fail "$(tail -n 15 $log | cut -c-400)"
fi
echo "${in[epoch]}" | put "$epoch" 644
rm -rf /var/lib/proxk3s/restore /run/systemd/system/k3s.service.d/leaving.conf
systemctl enable --quiet k3s
systemctl start --no-block k3s
date +%s
