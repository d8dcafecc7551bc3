// Runs the compiled TypeScript example through Node's Automation API, which needs no language host.
const { LocalWorkspace } = require("@pulumi/pulumi/automation");

async function main(operation) {
    const program = async () => ({ ...require("./bin/index.js") });
    const args = { projectName: "example", stackName: "test", program };
    const stack = await LocalWorkspace.selectStack(args, { workDir: "." });
    await stack[operation]({ onOutput: (text) => process.stdout.write(text) });
}

main(process.argv[2]).catch((error) => {
    console.error(error);
    process.exit(1);
});
