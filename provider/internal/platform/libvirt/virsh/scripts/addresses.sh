# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Prints the IPv4 addresses of one NIC, from the first source that knows any.
for source in lease arp agent; do
	# Not every host or guest has every source.
	table=$(virsh domifaddr --domain "${in[uuid]}" --full --source "$source" 2>/dev/null) || continue
	found=$(awk -v mac="${in[mac]}" \
		'$2 == mac && $3 == "ipv4" && $4 !~ /^169\.254\./ {sub("/.*", "", $4); print $4}' <<<"$table")
	if [[ $found ]]; then
		echo "$found"
		break
	fi
done
