// A server on the official TypeScript SDK. With the argument `legacy`, it has only the older era.
import { acceptedContent, inputRequired, McpServer } from "@modelcontextprotocol/server";
import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const text = (text) => ({ content: [{ type: "text", text }] });

function build() {
  const server = new McpServer({ name: "official", version: "2.0.0" });
  const numbers = z.object({ a: z.number(), b: z.number() });
  server.registerTool(
    "add",
    { inputSchema: numbers, outputSchema: z.object({ sum: z.number() }) },
    async ({ a, b }, { mcpReq }) => {
      const params = { progressToken: mcpReq._meta.progressToken, progress: 1 };
      await mcpReq.notify({ method: "notifications/progress", params });
      return { ...text(String(a + b)), structuredContent: { sum: a + b } };
    },
  );
  server.registerTool("greet", {}, ({ mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, "who");
    if (answer) return text(`Hello, ${answer.name}`);
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    const who = inputRequired.elicit({ message: "Who?", requestedSchema });
    return inputRequired({ inputRequests: { who } });
  });
  server.registerTool("grow", {}, () => {
    server.registerPrompt("later", {}, () => ({ messages: [] }));
    return text("grown");
  });
  server.registerPrompt("review", { argsSchema: z.object({ code: z.string() }) }, ({ code }) => ({
    messages: [{ role: "user", content: { type: "text", text: `Review ${code}` } }],
  }));
  server.registerResource("motto", "motto://today", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "Measure twice" }],
  }));
  return server;
}

if (process.argv[2] === "legacy") await build().connect(new StdioServerTransport());
else serveStdio(build);
