# shellcheck shell=bash disable=SC2154 # The prelude fills `in`.
# Describes those of the named domains that exist.
for name in ${in[names]}; do
	describe_domain "$name"
done
