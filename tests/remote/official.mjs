// A server on the official TypeScript SDK: node official.mjs PORT ERA [json]
// ERA is `modern`, or `legacy` for one with sessions. With `json`, replies are not streams.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import {
  acceptedContent,
  completable,
  createMcpHandler,
  inputRequired,
  McpServer,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { z } from "zod";

const [port, era, form] = process.argv.slice(2);
const text = (text) => ({ content: [{ type: "text", text }] });
const message = (text) => ({ messages: [{ role: "user", content: { type: "text", text } }] });
let hasGrown = false;

function build() {
  const capabilities = { resources: { subscribe: true } };
  const server = new McpServer({ name: "official", version: "2.0.0" }, { capabilities });
  const later = () => server.registerPrompt("later", {}, () => message("later"));
  if (hasGrown) later();
  const numbers = z.object({ a: z.number(), b: z.number() });
  server.registerTool("add", { inputSchema: numbers }, async ({ a, b }, { mcpReq }) => {
    const params = { progressToken: mcpReq._meta?.progressToken ?? 0, progress: 1 };
    await mcpReq.notify({ method: "notifications/progress", params });
    return text(String(a + b));
  });
  const region = z.string().meta({ "x-mcp-header": "Region" });
  server.registerTool("route", { inputSchema: z.object({ region }) }, ({ region }) => text(region));
  server.registerTool("greet", {}, ({ mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, "who");
    if (answer) return text(`Hello, ${answer.name}`);
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    const who = inputRequired.elicit({ message: "Who?", requestedSchema });
    return inputRequired({ inputRequests: { who } });
  });
  server.registerTool("wait", {}, async ({ mcpReq }) => {
    console.error("waiting");
    await new Promise((resolve) => mcpReq.signal.addEventListener("abort", resolve));
    console.error("cancelled");
    return text("cancelled");
  });
  server.registerTool("grow", {}, async () => {
    hasGrown = true;
    if (era === "legacy") {
      later();
      await server.server.sendResourceUpdated({ uri: "motto://today" });
    } else {
      modern.notify.promptsChanged();
      modern.notify.resourceUpdated("motto://today");
    }
    return text("grown");
  });
  const code = completable(z.string(), (start) => [`${start}da`]);
  server.registerPrompt("review", { argsSchema: z.object({ code }) }, ({ code }) =>
    message(`Review ${code}`),
  );
  server.registerResource("motto", "motto://today", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "Measure twice" }],
  }));
  if (era === "legacy") server.server.setRequestHandler("resources/subscribe", () => ({}));
  return server;
}

const modern = createMcpHandler(build, { legacy: "reject" });
const sessions = new Map();

async function legacy(request) {
  const id = request.headers.get("mcp-session-id");
  if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
  const transport = new WebStandardStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    enableJsonResponse: form === "json",
    onsessioninitialized: (id) => void sessions.set(id, transport),
    onsessionclosed: () => console.error("session closed"),
  });
  await build().connect(transport);
  return transport.handleRequest(request);
}

createServer(async (incoming, outgoing) => {
  const gone = new AbortController();
  outgoing.on("close", () => outgoing.writableFinished || gone.abort());
  const request = new Request(`http://127.0.0.1:${port}${incoming.url}`, {
    method: incoming.method,
    headers: incoming.headers,
    signal: gone.signal,
    ...(incoming.method === "POST" && { body: incoming, duplex: "half" }),
  });
  const response = await (era === "legacy" ? legacy(request) : modern.fetch(request));
  outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
  await pipeline(Readable.from(response.body ?? []), outgoing).catch(() => {});
}).listen(Number(port), "127.0.0.1");
