// An official TypeScript SDK client with a user who answers forms and opens folders. Prints what each call led to.
// Usage: answering_client.mjs 1|2 '{"command": [...], "steps": [{"tool", "arguments", "answer", "root"}, ...]}'

import { pathToFileURL } from "node:url";

const [version, job] = [process.argv[2], JSON.parse(process.argv[3])];
const sdk = version === "1" ? await import("@modelcontextprotocol/sdk/types.js") : null;
const modules = sdk
  ? ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"]
  : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const [{ Client }, { StdioClientTransport }] = await Promise.all(modules.map((name) => import(name)));

const capabilities = { elicitation: {}, roots: { listChanged: true } };
const client = new Client({ name: "test", version: "1" }, { capabilities, versionNegotiation: { mode: "auto" } });
let [step, questions] = [job.steps[0], []];
client.setRequestHandler(sdk?.ListRootsRequestSchema ?? "roots/list", () => ({
  roots: [{ uri: pathToFileURL(step.root).href }],
}));
client.setRequestHandler(sdk?.ElicitRequestSchema ?? "elicitation/create", ({ params }) => {
  questions.push(params.message);
  return "approve" in params.requestedSchema.properties ? step.answer : { action: "accept", content: { colour: "red" } };
});

await client.connect(new StdioClientTransport({ command: job.command[0], args: job.command.slice(1) }));
await client.listTools();
const stateless = client.getProtocolEra?.() === "modern";
const calls = [];
for (const next of job.steps) {
  const moved = next.root !== step.root;
  [step, questions] = [next, []];
  if (moved && !stateless) {
    await client.sendRootsListChanged();
  }
  const result = await client.callTool({ name: step.tool, arguments: step.arguments });
  calls.push({ questions, refused: result.isError === true, text: result.content[0].text });
}
await client.close();
console.log(JSON.stringify({ stateless, calls }));
