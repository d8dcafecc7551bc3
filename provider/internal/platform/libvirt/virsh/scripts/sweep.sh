# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Deletes the owner's base images in one pool, unless they back a volume in any pool.
lock_images
names=$(volume_names "${in[pool]}")
images=$(awk -v prefix="${in[prefix]}" 'index($0, prefix) == 1 {sub(/\.partial$/, ""); print}' <<<"$names" | sort -u)
[[ $images ]] || exit 0

backing=
pools=$(pools)
for pool in $pools; do
	# A refresh finds volumes that were created without libvirt. It is refused while another volume is being created.
	virsh pool-refresh --pool "$pool" 2>/dev/null || true
	paths=$(volumes "$pool")
	while IFS= read -r path; do
		[[ $path ]] || continue
		if xml=$(virsh vol-dumpxml --pool "$pool" --vol "${path##*/}"); then
			backing+=$(sed -n '/<backingStore>/,/<\/backingStore>/p' <<<"$xml")
		elif listed "$path" volumes "$pool"; then
			fail "cannot tell which image backs $path"
		fi
	done <<<"$paths"
done

for image in $images; do
	if [[ $backing != *"/$image</path>"* ]]; then
		discard "${in[pool]}" "$image"
		discard "${in[pool]}" "$image.partial"
	fi
done
