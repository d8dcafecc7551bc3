# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Shuts a domain down or forces it off, unless it is off already. Prints its state afterwards.
off() { listed 'shut off' virsh domstate --domain "${in[uuid]}"; }
off || virsh "${in[action]}" --domain "${in[uuid]}" >/dev/null || off
virsh domstate --domain "${in[uuid]}"
