// Runs the example against mocks, and prints its resources in the order that they were finished in.
const pulumi = require("@pulumi/pulumi");
const { setTimeout } = require("node:timers/promises");

const resources = [], sent = {};
let ports = 10, floatingIps = 10;
const computed = {
    Port: () => ({ allFixedIps: [`10.10.0.${++ports}`] }),
    FloatingIp: () => ({ address: `203.0.113.${++floatingIps}` }),
    Keypair: name => ({ name }),
    ApplicationCredential: () => ({
        secret: { [pulumi.runtime.specialSigKey]: pulumi.runtime.specialSecretSig, value: "credential-value" },
    }),
};

pulumi.runtime.setMocks({
    async newResource({ type, name, inputs }) {
        const kind = type.split(":").pop();
        if (kind === "Instance") {
            await setTimeout(200); // Whatever does not wait for it comes before it.
        }
        const id = `${kind}-${name}`, state = { ...inputs, ...computed[kind]?.(name) };
        resources.push({ id, state: sent[type] ?? state });
        return { id, state };
    },
    call: ({ inputs }) => ({ ...inputs, id: `Network-${inputs.name}` }),
}, "openstack-k3s", "test").then(() => {
    // The mocks mark a whole argument as secret if any part of it is. So record the component's
    // arguments as they are sent.
    const monitor = pulumi.runtime.getMonitor(), register = monitor.registerResource.bind(monitor);
    monitor.registerResource = (request, reply) => {
        if (request.getRemote()) {
            sent[request.getType()] = request.getObject().toJavaScript();
        }
        return register(request, reply);
    };
    require("./bin");
});

process.on("exit", () => console.log(JSON.stringify(resources)));
