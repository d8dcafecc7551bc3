// A template and a cluster, in TypeScript. Set the token first: pulumi config set --secret apiToken
import * as proxk3s from "@proxk3s/proxk3s";
import * as pulumi from "@pulumi/pulumi";

const proxmox = {
    endpoints: ["https://192.168.1.11:8006"],
    apiToken: new pulumi.Config().requireSecret("apiToken"),
    hosts: ["pve1"],
    datastore: "local-lvm",
};
const networks = { lan: { cidr: "192.168.1.0/24", gateway: "192.168.1.1" } };

const template = new proxk3s.UbuntuTemplate("ubuntu", {
    proxmox,
    networks,
    template: { vmId: 9000, buildAddress: "192.168.1.49", mirror: "https://cloud-images.ubuntu.com" },
});

const cluster = new proxk3s.K3sCluster("home", {
    proxmox,
    networks,
    templates: { ubuntu: { existingVmId: template.vmId } },
    cluster: {
        name: "home",
        version: "v1.36.4+k3s1",
        mirror: "https://github.com/k3s-io/k3s/releases/download",
        pools: {
            server: { role: "server", count: 3, firstAddress: "192.168.1.51", firstVmId: 151, memory: "4GiB" },
        },
    },
});

export const kubeconfig = cluster.kubeconfig;
export const nodes = cluster.nodes;
