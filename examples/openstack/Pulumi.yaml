name: openstack-k3s
description: A cluster on OpenStack instances
runtime: nodejs
config:
  adminCidr: {type: string, description: The addresses that may reach SSH and the Kubernetes API}
  publicKey: {type: string, description: The SSH key of the instances}
  privateKey: {type: string, secret: true, description: "Its private half, without a passphrase"}
  externalNetwork: {type: string, default: public, description: The network that floating IPs come from}
  image: {type: string, default: ubuntu-24.04, description: An Ubuntu cloud image}
  flavor: {type: string, default: m1.medium, description: A flavor with at least 2 cores and 4 GiB}
  servers: {type: integer, default: 3}
  agents: {type: integer, default: 2}
