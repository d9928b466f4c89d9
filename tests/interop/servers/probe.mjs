#!/usr/bin/env node
// A server with no dependencies, whose tools tell what it was given.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

if (process.env.PROBE_FAILS) {
  console.error("the probe will not start");
  process.exit(3);
}

const tools = {
  show: () => JSON.stringify({ args: process.argv.slice(2), env: process.env }),
  read: ({ path }) => readFileSync(new URL(path, import.meta.url), "utf8"),
  spare: () => "spare",
};

function call({ name, arguments: given }) {
  try {
    return { content: [{ type: "text", text: tools[name](given) }] };
  } catch (error) {
    return { content: [{ type: "text", text: error.message }], isError: true };
  }
}

const methods = {
  initialize: () => ({
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name: "probe", version: "1" },
  }),
  "tools/list": () => ({
    tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })),
  }),
  "tools/call": call,
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const error = { code: -32601, message: "no such method" };
  const outcome = method in methods ? { result: methods[method](params) } : { error };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
}
