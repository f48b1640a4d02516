// The official TypeScript client. Its arguments: where the packages are, the protocol, a call, and a command.
import { createRequire } from "node:module";

const [packages, protocol, call, command, ...args] = process.argv.slice(2);
const load = createRequire(`${packages}/`);
const { Client } = load("@modelcontextprotocol/client");
const { StdioClientTransport } = load("@modelcontextprotocol/client/stdio");
const mode = protocol === "legacy" ? "legacy" : protocol === "auto" ? "auto" : { pin: protocol };
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const { tools } = await client.listTools();
console.log(JSON.stringify({ tools, result: await client.callTool(JSON.parse(call)), protocol: client.getNegotiatedProtocolVersion() }));
await client.close();
