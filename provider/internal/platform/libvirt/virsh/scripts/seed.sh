# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Replaces a seed. It holds the guest's host key, and so goes through a pipe and no file.
discard "${in[pool]}" "${in[name]}"
printf %s "${in[xml]}" | virsh vol-create --pool "${in[pool]}" --file /dev/stdin
printf %s "${in[iso]}" | base64 --decode | virsh vol-upload --pool "${in[pool]}" --vol "${in[name]}" --file /dev/stdin
