# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Replaces a cloud-init seed. The seed holds the guest's host key, so it goes through a pipe and not a file.
discard "${in[pool]}" "${in[name]}"
printf %s "${in[xml]}" | virsh vol-create --pool "${in[pool]}" --file /dev/stdin
printf %s "${in[iso]}" | base64 --decode | virsh vol-upload --pool "${in[pool]}" --vol "${in[name]}" --file /dev/stdin
