# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Describes all that bears on one domain: the host, the domain, the pools, its volumes and its base image.
virsh capabilities
describe_domain "${in[name]}"
pools=$(pools)
for pool in $pools; do
	virsh pool-dumpxml --pool "$pool"
	names=$(volume_names "$pool")
	while IFS= read -r name; do
		if [[ $name == "${in[prefix]}"* || $name && $name == "${in[base]}" ]]; then
			virsh vol-dumpxml --pool "$pool" --vol "$name"
		fi
	done <<<"$names"
done
