// A server with no dependency, for `npx tsx`, whose loader talks to itself over a Unix socket.
import { createInterface } from "node:readline";

enum Tool {
  Add = "add",
}
type Request = { id?: number | string; method: string; params: { protocolVersion: string; arguments: { a: number; b: number } } };

const inputSchema = { type: "object", properties: { a: { type: "number" }, b: { type: "number" } } };
const methods: Record<string, (params: Request["params"]) => object> = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "typed", version: "1" } }),
  "tools/list": () => ({ tools: [{ name: Tool.Add, inputSchema }] }),
  "tools/call": ({ arguments: { a, b } }) => ({ content: [{ type: "text", text: String(a + b) }] }),
};

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params }: Request = JSON.parse(line);
  if (id !== undefined) {
    console.log(JSON.stringify({ jsonrpc: "2.0", id, result: methods[method]?.(params) ?? {} }));
  }
});
