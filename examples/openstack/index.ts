// A cluster on OpenStack. It has run only against Pulumi's mocks. docs/addons.md says how to set it up.
import * as proxk3s from "@proxk3s/proxk3s";
import * as openstack from "@pulumi/openstack";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();
const cloud = new pulumi.Config("openstack");
const name = pulumi.getStack();
const cidr = "10.10.0.0/24";

const external = openstack.networking.getNetworkOutput({ name: config.require("externalNetwork") });
const network = new openstack.networking.Network(name, { adminStateUp: true });
const subnet = new openstack.networking.Subnet(name, { networkId: network.id, cidr });
const router = new openstack.networking.Router(name, { externalNetworkId: external.id });
const uplink = new openstack.networking.RouterInterface(name, { routerId: router.id, subnetId: subnet.id });

const group = new openstack.networking.SecGroup(name, { description: "K3s nodes" });
const admin = { protocol: "tcp", remoteIpPrefix: config.require("adminCidr") };
const rules = Object.entries({
    ssh: { ...admin, portRangeMin: 22, portRangeMax: 22 },
    api: { ...admin, portRangeMin: 6443, portRangeMax: 6443 },
    // The nodes, and the load balancers in front of them.
    subnet: { remoteIpPrefix: cidr },
}).map(([purpose, rule]) => new openstack.networking.SecGroupRule(`${name}-${purpose}`, {
    securityGroupId: group.id, direction: "ingress", ethertype: "IPv4", ...rule,
}));

const keyPair = new openstack.compute.Keypair(name, { publicKey: config.require("publicKey") });

function machine(node: string) {
    const port = new openstack.networking.Port(node, {
        networkId: network.id, adminStateUp: true, fixedIps: [{ subnetId: subnet.id }], securityGroupIds: [group.id],
    }, { dependsOn: uplink });
    const instance = new openstack.compute.Instance(node, {
        name: node, // The cloud controller finds a node's instance by its name.
        imageName: config.require("image"),
        flavorName: config.require("flavor"),
        keyPair: keyPair.name,
        networks: [{ port: port.id }],
    }, {
        // OpenStack would erase or reboot all the servers at once, so changes apply only to new instances.
        ignoreChanges: ["imageName", "flavorName", "keyPair"],
    });
    // The cluster logs in as soon as it has the address, so the floating IP is created last.
    const floating = new openstack.networking.FloatingIp(node, { pool: config.require("externalNetwork"), portId: port.id }, {
        dependsOn: [instance, ...rules],
    });
    return { address: floating.address, nodeIp: port.allFixedIps[0] };
}

function pool(role: "server" | "agent", count: number) {
    const nodes = Array.from({ length: count }, (_, i) => `${name}-${role}-${i + 1}`);
    return {
        role,
        platform: "existing" as const,
        login: { user: "ubuntu", privateKey: config.requireSecret("privateKey") },
        machines: Object.fromEntries(nodes.map(node => [node, machine(node)])),
    };
}

// The cluster gets its own credential, which cannot create other credentials.
const credential = new openstack.identity.ApplicationCredential(name, { description: "K3s's cloud controller and CSI driver" });
const repo = "https://kubernetes.github.io/cloud-provider-openstack";

const cluster = new proxk3s.K3sCluster(name, {
    cluster: {
        name,
        version: "v1.36.4+k3s1",
        // Traefik's Service would make a load balancer that Pulumi does not know of, and that blocks destroy.
        disable: ["local-storage", "servicelb", "traefik"],
        config: { "disable-cloud-controller": true, "kubelet-arg": ["cloud-provider=external"] },
        pools: {
            server: pool("server", config.requireNumber("servers")),
            agent: pool("agent", config.requireNumber("agents")),
        },
        addons: {
            "openstack-ccm": {
                chart: "openstack-cloud-controller-manager", repo, version: "2.36.0", namespace: "kube-system",
                bootstrap: true, // Nodes run no other pods until the controller has initialized them.
                secrets: { credential: credential.secret },
                values: {
                    cluster: { name },
                    cloudConfig: {
                        global: {
                            "auth-url": cloud.require("authUrl"),
                            "region": cloud.require("region"),
                            "application-credential-id": credential.id,
                            "application-credential-secret": "${credential}",
                        },
                        loadBalancer: { "subnet-id": subnet.id, "floating-network-id": external.id },
                    },
                    // The lifecycle controller would delete a server's Node, and with it a member of etcd.
                // The route controller is off too, because flannel needs no routes.
                    enabledControllers: ["cloud-node", "service"],
                    // The chart's own selector and volumes are for kubeadm.
                    nodeSelector: { "node-role.kubernetes.io/control-plane": "true" },
                    extraVolumes: [],
                    extraVolumeMounts: [],
                    tolerations: [{ operator: "Exists" }],
                    extraEnv: [{ name: "KUBERNETES_SERVICE_HOST", value: "127.0.0.1" }, { name: "KUBERNETES_SERVICE_PORT", value: "6443" }],
                },
            },
            "cinder-csi": {
                chart: "openstack-cinder-csi", repo, version: "2.36.0", namespace: "kube-system",
                after: ["openstack-ccm"],
                values: {
                    clusterID: name,
                    // It reads the cloud controller's Secret, and restarts when the credential changes.
                    secret: { enabled: true, hostMount: false, name: "cloud-config" },
                    csi: { plugin: { extraEnv: [{ name: "CREDENTIAL_ID", value: credential.id }] } },
                    storageClass: { delete: { isDefault: true } },
                },
            },
        },
    },
});

export const kubeconfig = cluster.kubeconfig;
export const nodes = cluster.nodes;
