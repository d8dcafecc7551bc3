# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Tells a domain to shutdown, or has it destroyed, unless it is off. Prints its state afterwards.
off() { listed 'shut off' virsh domstate --domain "${in[uuid]}"; }
off || virsh "${in[action]}" --domain "${in[uuid]}" >/dev/null || off
virsh domstate --domain "${in[uuid]}"
