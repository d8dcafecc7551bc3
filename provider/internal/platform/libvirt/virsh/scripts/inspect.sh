# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Describes all that matters for one domain: the host, the domain, the pools, its volumes and its base image.
virsh capabilities
describe_domain "${in[name]}"
describe_storage "${in[prefix]}" "${in[base]}"
