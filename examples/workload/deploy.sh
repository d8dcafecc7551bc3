#!/bin/sh
# Deploys hello.yaml onto a stack's cluster. Run it in the Pulumi project; its arguments, such as
# --stack NAME, go to pulumi.
set -eu

KUBECONFIG=$(mktemp)
export KUBECONFIG
trap 'rm -f "$KUBECONFIG"' EXIT
pulumi stack output kubeconfig --show-secrets "$@" >"$KUBECONFIG"

kubectl apply --filename "$(dirname "$0")/hello.yaml"
kubectl rollout status deployment/hello --timeout 5m
