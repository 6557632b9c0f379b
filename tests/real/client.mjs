// Makes calls through an official TypeScript SDK client, and prints what came back as JSON.
// Usage: client.mjs 1|2 '{"command": [...], "calls": [[TOOL, ARGUMENTS], ...]}'

const [version, job] = [process.argv[2], JSON.parse(process.argv[3])];
const modules =
  version === "1"
    ? ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"]
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const [{ Client }, { StdioClientTransport }] = await Promise.all(modules.map((name) => import(name)));

const client = new Client({ name: "test", version: "1" }, version === "1" ? {} : { versionNegotiation: { mode: "auto" } });
await client.connect(new StdioClientTransport({ command: job.command[0], args: job.command.slice(1) }));
const { tools } = await client.listTools();
const results = [];
for (const [name, args] of job.calls) {
  results.push(await client.callTool({ name, arguments: args }));
}
const stateless = client.getProtocolEra?.() === "modern";
await client.close();
console.log(JSON.stringify({ stateless, tools, results }));
