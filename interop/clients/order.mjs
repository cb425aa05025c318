// Calls the demo tool "order" with an official TypeScript client, and prints what it saw as JSON.
//
//   node order.mjs CLIENT URL ID
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport as StreamableV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { WebSocketClientTransport } from "@modelcontextprotocol/sdk/client/websocket.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [name, url, id] = process.argv.slice(2);
const info = { name: "interop", version: "1.0.0" };
const capabilities = { elicitation: { form: {} } };
const order = { name: "order", arguments: { id } };
const seen = { questions: 0, progress: [], errors: [] };
const options = { onprogress() {} }; // makes the client send a progress token

function answer({ params }) {
  seen.questions++;
  const content = params.requestedSchema.properties.quantity ? { quantity: 2 } : { confirm: true };
  return { action: "accept", content };
}

function v2(mode) {
  const client = new Client(info, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("elicitation/create", answer);
  const transport = new StreamableHTTPClientTransport(new URL(`${url}/mcp`));
  return { client, transport, call: () => client.callTool(order, options) };
}

function v1(transport) {
  const client = new ClientV1(info, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, answer);
  return { client, transport, call: () => client.callTool(order, undefined, options) };
}

const { client, transport, call } = {
  "v2-modern": () => v2("auto"),
  "v2-legacy": () => v2("legacy"),
  "v1-http": () => v1(new StreamableV1(new URL(`${url}/mcp`))),
  "v1-sse": () => v1(new SSEClientTransport(new URL(`${url}/sse`))),
  "v1-websocket": () => v1(new WebSocketClientTransport(new URL(`${url.replace("http", "ws")}/ws`))),
}[name]();

// Progress is counted as it arrives. The clients add some of their own between
// rounds, and disown what comes in the same read as the result.
client.onerror = ({ message }) => message.includes("for an unknown token") || seen.errors.push(message);
await client.connect(transport);
const deliver = transport.onmessage;
transport.onmessage = (message, extra) => {
  if (message.method === "notifications/progress") seen.progress.push(message.params.progress);
  deliver(message, extra);
};

await client.listTools(); // one schema that the client cannot read fails the whole list
const { content } = await call();
console.log(JSON.stringify({ ...seen, text: content[0].text, protocol: client.getNegotiatedProtocolVersion?.() }));
await client.close();
