// Usage: node client.mjs CLIENT URL. Prints the body, or a WebSocket's first two messages.
import assert from "node:assert";
import { on, once } from "node:events";
import { text } from "node:stream/consumers";

const [client, url] = process.argv.slice(2);
const headers = { authorization: "placeholder" };

if (client === "node-fetch") {
  const response = await fetch(url, { headers });
  assert(response.ok);
  process.stdout.write(await response.text());
} else if (client === "node-agent") {
  // An agent of one's own ignores the proxy variables.
  const { get, Agent } = await import(`node:${new URL(url).protocol.slice(0, -1)}`);
  const [response] = await once(get(url, { headers, agent: new Agent() }), "response");
  assert.equal(response.statusCode, 200);
  process.stdout.write(await text(response));
} else {
  const socket = new WebSocket(url);
  await once(socket, "open");
  socket.send("ping");
  let count = 0;
  for await (const [{ data }] of on(socket, "message")) {
    console.log(data.trim());
    if (++count === 2) break;
  }
  socket.close();
}
