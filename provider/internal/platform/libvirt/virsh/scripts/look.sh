# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Describes the domains that have one of the names or mention the owner, then the pools and the owner's volumes.
names=$(virsh list --all --name)
while IFS= read -r name; do
	[[ $name ]] || continue
	if ! definition=$(virsh dumpxml --inactive --domain "$name"); then
		! listed "$name" virsh list --all --name || fail "cannot read the definition of domain $name"
	elif [[ " ${in[names]} " == *" $name "* || $definition == *"${in[owner]}"* ]]; then
		echo '<found><state>'
		virsh domstate --domain "$name"
		printf '</state>%s</found>\n' "$definition"
	fi
done <<<"$names"
describe_storage "${in[prefix]}" ''
